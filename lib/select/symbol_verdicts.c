#include "lib/select/symbol_verdicts.h"

/* What is known of one image. */
typedef struct {
    SymbolIndex *index; /* in which a function's `name` is whether it is selected */
    ImageNames *names;  /* only if inlined functions are selected */
} Judged;

struct SymbolVerdicts {
    const Filter *filter;
    const NameOptions *options;
    bool keeps_unnamed;
    GPtrArray *images; /* Judged * */
};

FunctionFacts image_function_facts(const Image *image, const char *name, const Symbol *bounds) {
    return (FunctionFacts){.name = name,
                           .id = bounds ? &image->id : NULL,
                           .paths = image->all_paths,
                           .start = bounds ? bounds->address : 0};
}

static void judged_free(void *data) {
    Judged *judged = data;
    if (!judged)
        return;
    symbol_index_free(judged->index);
    image_names_free(judged->names);
    g_free(judged);
}

SymbolVerdicts *symbol_verdicts_new(const Filter *filter, const NameOptions *options) {
    if (!filter)
        return NULL;
    SymbolVerdicts *verdicts = g_new(SymbolVerdicts, 1);
    *verdicts = (SymbolVerdicts){filter, options, filter_would_keep(filter, UNKNOWN_NAME),
                                 g_ptr_array_new_with_free_func(judged_free)};
    return verdicts;
}

void symbol_verdicts_free(SymbolVerdicts *verdicts) {
    if (verdicts)
        g_ptr_array_unref(verdicts->images);
    g_free(verdicts);
}

/* `index` is NULL if the functions have no names. */
static void judge_each(const Filter *filter, const Image *image, const SymbolIndex *index,
                       const GArray *functions, GArray *judged) {
    for (guint i = 0; i < functions->len; i++) {
        Symbol symbol = g_array_index(functions, Symbol, i);
        FunctionFacts facts =
            image_function_facts(image, index ? symbol_index_name(index, &symbol) : NULL, &symbol);
        symbol.name = filter_would_keep_function(filter, &facts);
        g_array_append_val(judged, symbol);
    }
}

static Judged *judge(const SymbolVerdicts *verdicts, const Image *image) {
    Judged *judged = g_new0(Judged, 1);
    g_autoptr(ImageNames) names =
        image_open_names_for(image, NAMES_OF_SAMPLES, verdicts->options, NULL, NULL);
    const SymbolIndex *index = names ? image_names_index(names) : NULL;
    judged->index = index ? symbol_index_new_like(index) : symbol_index_new();
    if (index) {
        judge_each(verdicts->filter, image, index, index->symbols, judged->index->symbols);
        judge_each(verdicts->filter, image, NULL, index->unnamed, judged->index->unnamed);
    }
    if (filter_selects_inlined(verdicts->filter))
        judged->names = g_steal_pointer(&names);
    return judged;
}

static bool keeps_inlined(const Filter *filter, ImageNames *names, const Symbol *symbol,
                          uint64_t address) {
    SourceLine frames[LINE_MAX_FRAMES];
    size_t n = image_names_expand_frame(names, symbol, address, frames);
    for (size_t i = 0; i + 1 < n; i++)
        if (filter_would_keep_function(
                filter, &(FunctionFacts){.name = frames[i].function, .is_inlined = true}))
            return true;
    return false;
}

bool symbol_verdicts_keep(SymbolVerdicts *verdicts, const Image *image, uint64_t offset) {
    void **slot = image_slot(verdicts->images, image);
    const Judged *judged = *slot = *slot ?: judge(verdicts, image);
    uint64_t address;
    if (!symbol_index_address(judged->index, offset, &address))
        return verdicts->keeps_unnamed;
    const Symbol *symbol = symbol_index_find(judged->index, address);
    if (symbol)
        return symbol->name ||
               (judged->names && keeps_inlined(verdicts->filter, judged->names, symbol, address));
    symbol = symbol_index_find_unnamed(judged->index, address);
    return symbol ? symbol->name : verdicts->keeps_unnamed;
}
