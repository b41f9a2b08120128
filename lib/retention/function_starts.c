#include "lib/retention/function_starts.h"

#include "lib/store/images.h"

#define REMEMBERED_SYMBOLS_MAX (1U << 20)

struct Starts {
    int store_fd;
    GHashTable *remembered; /* ImageId -> SymbolIndex */
    size_t n_symbols;
    SymbolIndex *surplus; /* the last that was past the cap */
    const SymbolIndex *chosen;
};

static SymbolIndex *load_without_names(int store_fd, const ImageEntry *image) {
    SymbolIndex *index =
        image_kind_has_index(image->kind) ? store_index_load(store_fd, &image->id, NULL) : NULL;
    index = index ?: symbol_index_new();
    g_array_unref(index->unnamed); /* their offsets stay exact, so a debug file can name them */
    index->unnamed = g_array_new(FALSE, FALSE, sizeof(Symbol));
    g_string_free(index->names, TRUE);
    index->names = g_string_new(NULL);
    return index;
}

Starts *starts_new(int store_fd) {
    Starts *starts = g_new0(Starts, 1);
    starts->store_fd = store_fd;
    starts->remembered = g_hash_table_new_full(image_id_hash, image_id_equal, g_free,
                                               (GDestroyNotify)symbol_index_free);
    return starts;
}

void starts_free(Starts *starts) {
    if (!starts)
        return;
    g_hash_table_unref(starts->remembered);
    symbol_index_free(starts->surplus);
    g_free(starts);
}

/* Every part asks for the same images in the same order, so a full cache keeps its first entries.
 * Evicting the oldest would drop each index just before it is needed. */
void starts_choose_image(Starts *starts, const ImageEntry *image) {
    if ((starts->chosen = g_hash_table_lookup(starts->remembered, &image->id)))
        return;
    g_clear_pointer(&starts->surplus, symbol_index_free);
    SymbolIndex *index = load_without_names(starts->store_fd, image);
    starts->chosen = index;
    if (starts->n_symbols > REMEMBERED_SYMBOLS_MAX) {
        starts->surplus = index;
        return;
    }
    starts->n_symbols += index->symbols->len + 32;
    g_hash_table_insert(starts->remembered, g_memdup2(&image->id, sizeof image->id), index);
}

uint32_t starts_distance(const Starts *starts, uint64_t offset) {
    const SymbolIndex *index = starts->chosen;
    uint64_t address, start_address;
    const Symbol *symbol =
        symbol_index_address(index, offset, &address) ? symbol_index_find(index, address) : NULL;
    if (!symbol)
        return 0;
    uint32_t distance = (uint32_t)(address - symbol->address);
    bool same_segment = symbol_index_address(index, offset - distance, &start_address) &&
                        start_address == symbol->address;
    return same_segment ? distance : 0;
}
