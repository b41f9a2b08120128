#include "lib/query/rounding.h"

struct FunctionSums {
    Tally *tally;
    SymbolIndex *index; /* with no names */

    /* For each stretch of 2^shift addresses from `base`, the first symbol that ends after its
     * start. There are about as many as symbols, so most look-ups need no search. */
    uint32_t *firsts;
    uint64_t base, n_stretches;
    unsigned shift;

    /* What waits, all of one origin and event. */
    Cell *cells;    /* for each symbol */
    bool *is_used;  /* likewise */
    uint32_t *used; /* the symbols whose cells are in use */
    uint32_t n_used, origin, event;
};

static void function_sums_free(void *data) {
    FunctionSums *sums = data;
    if (!sums)
        return;
    symbol_index_free(sums->index);
    g_free(sums->firsts);
    g_free(sums->cells);
    g_free(sums->is_used);
    g_free(sums->used);
    g_free(sums);
}

static FunctionSums *function_sums_new(SymbolIndex *index, Tally *tally) {
    const Symbol *symbols = (const Symbol *)index->symbols->data;
    uint32_t n = index->symbols->len;
    g_string_free(index->names, TRUE);
    index->names = g_string_new(NULL);
    FunctionSums *sums = g_new(FunctionSums, 1);
    *sums = (FunctionSums){.tally = tally,
                           .index = index,
                           .base = symbols[0].address,
                           .cells = g_new(Cell, n),
                           .is_used = g_new0(bool, n),
                           .used = g_new(uint32_t, n)};
    uint64_t span = symbols[n - 1].address + symbols[n - 1].size - sums->base;
    while (span >> sums->shift > 4 * (uint64_t)n)
        sums->shift++;
    sums->n_stretches = (span >> sums->shift) + 1;
    sums->firsts = g_new(uint32_t, sums->n_stretches + 1);
    uint32_t first = 0;
    for (uint64_t i = 0; i < sums->n_stretches; i++) {
        while (first < n - 1 &&
               symbols[first].address + symbols[first].size - sums->base <= i << sums->shift)
            first++;
        sums->firsts[i] = first;
    }
    sums->firsts[sums->n_stretches] = n - 1;
    return sums;
}

/* Most images have one executable segment. */
static bool find_address(const SymbolIndex *index, uint64_t offset, uint64_t *address) {
    const ImageSegment *first = (const ImageSegment *)index->segments->data;
    if (index->segments->len == 0)
        *address = offset;
    else if (offset - first->offset < first->size)
        *address = first->address + (offset - first->offset);
    else
        return symbol_index_address(index, offset, address);
    return true;
}

static const Symbol *find_symbol(const FunctionSums *sums, uint64_t address) {
    uint64_t stretch = (address - sums->base) >> sums->shift;
    if (stretch >= sums->n_stretches)
        return NULL;
    const Symbol *symbols = (const Symbol *)sums->index->symbols->data;
    uint32_t low = sums->firsts[stretch], high = sums->firsts[stretch + 1];
    while (low < high && address - symbols[low].address >= symbols[low].size) {
        uint32_t middle = high - (high - low) / 2;
        if (symbols[middle].address <= address)
            low = middle;
        else
            high = middle - 1;
    }
    return address - symbols[low].address < symbols[low].size ? &symbols[low] : NULL;
}

void function_sums_flush(FunctionSums *sums) {
    for (uint32_t i = 0; i < sums->n_used; i++) {
        Cell *cell = &sums->cells[sums->used[i]];
        if (i + TALLY_LOOK_AHEAD < sums->n_used)
            tally_expect(sums->tally, sums->cells[sums->used[i + TALLY_LOOK_AHEAD]]);
        tally_add(sums->tally, cell);
        sums->is_used[sums->used[i]] = false;
    }
    sums->n_used = 0;
}

void function_sums_add(FunctionSums *sums, const Cell *cell) {
    uint64_t address;
    const Symbol *symbol =
        find_address(sums->index, cell->offset, &address) ? find_symbol(sums, address) : NULL;
    if (!symbol || address - symbol->address > cell->offset) {
        tally_add(sums->tally, cell);
        return;
    }
    if (cell->origin != sums->origin || cell->event != sums->event)
        function_sums_flush(sums);
    sums->origin = cell->origin;
    sums->event = cell->event;
    uint32_t number = (uint32_t)(symbol - (const Symbol *)sums->index->symbols->data);
    Cell *sum = &sums->cells[number];
    if (sums->is_used[number]) {
        amount_add(&sum->amount, cell->amount);
        return;
    }
    sums->is_used[number] = true;
    *sum = *cell;
    sum->offset -= address - symbol->address;
    sums->used[sums->n_used++] = number;
}

Rounding rounding_make(void) {
    return (Rounding){.images = g_hash_table_new_full(NULL, NULL, NULL, function_sums_free)};
}

void rounding_clear(Rounding *rounding) {
    archive_unref(rounding->archive);
    g_hash_table_unref(rounding->images);
}

void rounding_begin_part(Rounding *rounding, Archive *archive) {
    if (archive == rounding->archive)
        return;
    g_hash_table_remove_all(rounding->images);
    archive_unref(rounding->archive);
    rounding->archive = archive ? archive_ref(archive) : NULL;
}

G_LOCK_DEFINE_STATIC(images);

/* With fewer than all symbols, a debug file may yet find one function inside another. Damage is
 * left for naming to report. */
FunctionSums *rounding_find(Rounding *rounding, Image *image) {
    void *sums = NULL;
    G_LOCK(images);
    bool is_known = g_hash_table_lookup_extended(rounding->images, image, NULL, &sums);
    G_UNLOCK(images);
    if (is_known || !rounding->archive)
        return sums;
    const ArchiveImage *entry = archive_find_image(rounding->archive, &image->id);
    g_autoptr(SymbolIndex) index =
        entry ? archive_load_index(rounding->archive, entry, true, NULL) : NULL;
    if (index && index->coverage == SYMBOLS_FULL && index->symbols->len)
        sums = function_sums_new(g_steal_pointer(&index), &image->tally);
    G_LOCK(images);
    g_hash_table_insert(rounding->images, image, sums);
    G_UNLOCK(images);
    return sums;
}
