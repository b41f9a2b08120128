#include "lib/query/offset_sums.h"

#include "lib/base/hash.h"
#include "lib/base/radix_sort.h"

#define LEAST_SLOTS 32

/* The slot of the cell with that key, or the free one where it belongs. */
static inline uint32_t *find(const OffsetSums *sums, const Cell *key) {
    uint64_t hash = hash_pair(key->offset, (uint64_t)key->origin << 32 | key->event);
    for (size_t i = hash >> (__builtin_clzll(sums->n_slots) + 1);; i++) {
        uint32_t *slot = &sums->slots[i & (sums->n_slots - 1)];
        if (!*slot)
            return slot;
        const Cell *cell = &sums->cells[*slot - 1];
        if (cell->offset == key->offset && cell->origin == key->origin && cell->event == key->event)
            return slot;
    }
}

static void grow(OffsetSums *sums) {
    sums->n_slots = MAX(LEAST_SLOTS, 2 * sums->n_slots);
    sums->cells = g_renew(Cell, sums->cells, sums->n_slots / 2);
    g_free(sums->slots);
    sums->slots = g_new0(uint32_t, sums->n_slots);
    for (size_t i = 0; i < sums->n_cells; i++)
        *find(sums, &sums->cells[i]) = (uint32_t)i + 1;
}

void offset_sums_add(OffsetSums *offset_sums, const Cell *cell) {
    if (2 * offset_sums->n_cells >= offset_sums->n_slots)
        grow(offset_sums);
    uint32_t *slot = find(offset_sums, cell);
    if (*slot) {
        amount_add(&offset_sums->cells[*slot - 1].amount, cell->amount);
    } else if (cell->amount.samples) {
        offset_sums->cells[offset_sums->n_cells++] = *cell;
        *slot = (uint32_t)offset_sums->n_cells;
    }
}

static uint64_t offset_of(const void *cell) {
    return ((const Cell *)cell)->offset;
}

void offset_sums_sort(OffsetSums *offset_sums) {
    if (!offset_sums->slots)
        return;
    g_clear_pointer(&offset_sums->slots, g_free);
    radix_sort(offset_sums->cells, offset_sums->n_cells, sizeof(Cell), offset_of);
}

void offset_sums_clear(OffsetSums *offset_sums) {
    g_free(offset_sums->cells);
    g_free(offset_sums->slots);
    *offset_sums = (OffsetSums){0};
}
