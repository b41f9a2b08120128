#include "lib/select/symbol_verdicts.h"

struct SymbolVerdicts {
    const Filter *filter;
    const NameOptions *options;
    bool keeps_unnamed;
    GPtrArray *indexes; /* SymbolIndex *, in which a symbol's `name` is whether it is selected */
};

SymbolVerdicts *symbol_verdicts_new(const Filter *filter, const NameOptions *options) {
    if (!filter)
        return NULL;
    SymbolVerdicts *verdicts = g_new(SymbolVerdicts, 1);
    *verdicts = (SymbolVerdicts){filter, options, filter_would_keep(filter, UNKNOWN_NAME),
                                 g_ptr_array_new_with_free_func((GDestroyNotify)symbol_index_free)};
    return verdicts;
}

void symbol_verdicts_free(SymbolVerdicts *verdicts) {
    if (verdicts)
        g_ptr_array_unref(verdicts->indexes);
    g_free(verdicts);
}

static SymbolIndex *judge(const SymbolVerdicts *verdicts, const Image *image) {
    g_autoptr(ImageNames) names =
        image_open_names_for(image, NAMES_OF_SAMPLES, verdicts->options, NULL, NULL);
    if (!names)
        return symbol_index_new();
    const SymbolIndex *index = image_names_index(names);
    SymbolIndex *judged = symbol_index_new_like(index);
    for (guint i = 0; i < index->symbols->len; i++) {
        Symbol symbol = g_array_index(index->symbols, Symbol, i);
        symbol.name = filter_would_keep(verdicts->filter, symbol_index_name(index, &symbol));
        g_array_append_val(judged->symbols, symbol);
    }
    return judged;
}

bool symbol_verdicts_keep(SymbolVerdicts *verdicts, const Image *image, uint64_t offset) {
    void **index = image_slot(verdicts->indexes, image);
    *index = *index ?: judge(verdicts, image);
    uint64_t address;
    const Symbol *symbol = symbol_index_at_offset(*index, offset, &address);
    return symbol ? symbol->name : verdicts->keeps_unnamed;
}
