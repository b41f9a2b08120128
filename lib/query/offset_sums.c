#include "lib/query/offset_sums.h"

#include "lib/base/hash.h"
#include "lib/base/radix_sort.h"

#define SMALL_CAPACITY 65536 /* below this, moving cells costs more than spare room does */

/* The cell with that key, or the free one where it belongs. A free cell has no samples. */
static inline Cell *find(const OffsetSums *offset_sums, const Cell *key) {
    uint64_t hash = hash_pair(key->offset, (uint64_t)key->origin << 32 | key->event);
    for (size_t i = hash >> (__builtin_clzll(offset_sums->capacity) + 1);; i++) {
        Cell *cell = &offset_sums->cells[i & (offset_sums->capacity - 1)];
        if (!cell->amount.samples || (cell->offset == key->offset && cell->origin == key->origin &&
                                      cell->event == key->event))
            return cell;
    }
}

static void grow(OffsetSums *offset_sums) {
    OffsetSums old = *offset_sums;
    offset_sums->capacity = MAX(16, old.capacity * (old.capacity < SMALL_CAPACITY ? 4 : 2));
    /* With calloc(), a fresh page would fault twice: when find() reads it, and when it is written.
     */
    offset_sums->cells = g_new(Cell, offset_sums->capacity);
    memset(offset_sums->cells, 0, offset_sums->capacity * sizeof(Cell));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.cells[i].amount.samples)
            *find(offset_sums, &old.cells[i]) = old.cells[i];
    g_free(old.cells);
}

void offset_sums_add(OffsetSums *offset_sums, const Cell *cell) {
    if (offset_sums->n_cells * 4 >= offset_sums->capacity * 3)
        grow(offset_sums);
    Cell *found = find(offset_sums, cell);
    if (found->amount.samples) {
        amount_add(&found->amount, cell->amount);
    } else if (cell->amount.samples) {
        *found = *cell;
        offset_sums->n_cells++;
    }
}

static uint64_t offset_of(const void *cell) {
    return ((const Cell *)cell)->offset;
}

void offset_sums_sort(OffsetSums *offset_sums) {
    if (offset_sums->capacity == offset_sums->n_cells) /* as no table is, but a sorted one */
        return;
    size_t n = 0;
    for (size_t i = 0; i < offset_sums->capacity; i++) {
        Cell cell = offset_sums->cells[n] = offset_sums->cells[i];
        n += cell.amount.samples != 0;
    }
    offset_sums->capacity = offset_sums->n_cells = n;
    radix_sort(offset_sums->cells, n, sizeof(Cell), offset_of);
}

void offset_sums_clear(OffsetSums *offset_sums) {
    g_free(offset_sums->cells);
    *offset_sums = (OffsetSums){0};
}
