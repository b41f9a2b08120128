#include "lib/retention/function_starts.h"

#include "lib/store/images.h"

#define REMEMBERED_SYMBOLS_MAX (1U << 20)

/* An index without its names. Every count and frame is looked up, so its addresses are cut into
 * about as many stretches as it has symbols, and a search starts from the right one. */
typedef struct {
    SymbolIndex *index;
    uint64_t base, n_stretches;
    unsigned shift;
    uint32_t *before; /* how many symbols start before each stretch, and before the end */
} Functions;

struct Starts {
    int store_fd;
    GHashTable *remembered; /* ImageId -> Functions */
    size_t n_symbols;
    Functions *surplus; /* the last that was past the cap */
    const Functions *chosen;
};

static Functions *functions_load(int store_fd, const ImageEntry *image) {
    SymbolIndex *index =
        image_kind_has_index(image->kind) ? store_index_load(store_fd, &image->id, NULL) : NULL;
    Functions *functions = g_new0(Functions, 1);
    functions->index = index = index ?: symbol_index_new();
    g_string_free(index->names, TRUE);
    index->names = g_string_new(NULL);
    const Symbol *symbols = (const void *)index->symbols->data;
    uint32_t n = index->symbols->len;
    if (n == 0)
        return functions;

    functions->base = symbols[0].address;
    uint64_t length = symbols[n - 1].address - functions->base;
    functions->shift = MIN(g_bit_storage(length / n), 63);
    functions->n_stretches = (length >> functions->shift) + 1;
    functions->before = g_new0(uint32_t, functions->n_stretches + 1);
    for (uint32_t i = 0; i < n; i++)
        functions->before[((symbols[i].address - functions->base) >> functions->shift) + 1]++;
    for (uint64_t stretch = 0; stretch < functions->n_stretches; stretch++)
        functions->before[stretch + 1] += functions->before[stretch];
    return functions;
}

static void functions_free(void *data) {
    Functions *functions = data;
    symbol_index_free(functions->index);
    g_free(functions->before);
    g_free(functions);
}

static const Symbol *functions_find(const Functions *functions, uint64_t address) {
    if (functions->n_stretches == 0 || address < functions->base)
        return NULL;
    const Symbol *symbols = (const void *)functions->index->symbols->data;
    uint64_t stretch =
        MIN((address - functions->base) >> functions->shift, functions->n_stretches - 1);
    uint32_t last = MAX(functions->before[stretch], 1) - 1;
    for (uint32_t n = functions->before[stretch + 1] - last; n > 1; n -= n / 2)
        last += symbols[last + n / 2].address <= address ? n / 2 : 0;
    return address - symbols[last].address < symbols[last].size ? &symbols[last] : NULL;
}

Starts *starts_new(int store_fd) {
    Starts *starts = g_new0(Starts, 1);
    starts->store_fd = store_fd;
    starts->remembered =
        g_hash_table_new_full(image_id_hash, image_id_equal, g_free, functions_free);
    return starts;
}

void starts_free(Starts *starts) {
    if (!starts)
        return;
    g_hash_table_unref(starts->remembered);
    g_clear_pointer(&starts->surplus, functions_free);
    g_free(starts);
}

/* Every part asks for the same images in the same order, so a full cache keeps its first entries.
 * Evicting the oldest would drop each index just before it is needed. */
void starts_choose_image(Starts *starts, const ImageEntry *image) {
    if ((starts->chosen = g_hash_table_lookup(starts->remembered, &image->id)))
        return;
    g_clear_pointer(&starts->surplus, functions_free);
    Functions *functions = functions_load(starts->store_fd, image);
    starts->chosen = functions;
    if (starts->n_symbols > REMEMBERED_SYMBOLS_MAX) {
        starts->surplus = functions;
        return;
    }
    starts->n_symbols += functions->index->symbols->len + 32;
    g_hash_table_insert(starts->remembered, g_memdup2(&image->id, sizeof image->id), functions);
}

uint32_t starts_distance(const Starts *starts, uint64_t offset) {
    const SymbolIndex *index = starts->chosen->index;
    uint64_t address, start_address;
    const Symbol *symbol = symbol_index_address(index, offset, &address)
                               ? functions_find(starts->chosen, address)
                               : NULL;
    if (!symbol)
        return 0;
    uint32_t distance = (uint32_t)(address - symbol->address);
    bool same_segment = symbol_index_address(index, offset - distance, &start_address) &&
                        start_address == symbol->address;
    return same_segment ? distance : 0;
}
