#include "lib/query/tally.h"

#include <glib.h>

#define SMALL_CAPACITY 65536 /* below this, moving cells costs more than spare room does */
#define DIGIT_BITS 9
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

/* The cell with that key, or the free one where it belongs. A free cell has no samples. */
static inline Cell *find(const Tally *tally, const Cell *key) {
    for (size_t i = tally_home(tally, key);; i++) {
        Cell *cell = &tally->cells[i & (tally->capacity - 1)];
        if (!cell->amount.samples || (cell->offset == key->offset && cell->origin == key->origin &&
                                      cell->event == key->event))
            return cell;
    }
}

static void grow(Tally *tally) {
    Tally old = *tally;
    tally->capacity = MAX(16, old.capacity * (old.capacity < SMALL_CAPACITY ? 4 : 2));
    /* With calloc(), a fresh page would fault twice: when find() reads it, and when it is written.
     */
    tally->cells = g_new(Cell, tally->capacity);
    memset(tally->cells, 0, tally->capacity * sizeof(Cell));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.cells[i].amount.samples)
            *find(tally, &old.cells[i]) = old.cells[i];
    g_free(old.cells);
}

void tally_add(Tally *tally, const Cell *cell) {
    if (tally->n_cells * 4 >= tally->capacity * 3)
        grow(tally);
    Cell *found = find(tally, cell);
    if (found->amount.samples) {
        amount_add(&found->amount, cell->amount);
    } else if (cell->amount.samples) {
        *found = *cell;
        tally->n_cells++;
    }
}

static void sort_by_digit(const Cell *from, Cell *to, size_t n, unsigned shift) {
    size_t starts[DIGIT_MASK + 2] = {0};
    for (size_t i = 0; i < n; i++)
        starts[(from[i].offset >> shift & DIGIT_MASK) + 1]++;
    for (size_t digit = 0; digit < DIGIT_MASK; digit++)
        starts[digit + 1] += starts[digit];
    for (size_t i = 0; i < n; i++)
        to[starts[from[i].offset >> shift & DIGIT_MASK]++] = from[i];
}

/* A radix sort: offsets have three or four bytes, and qsort() would be a third of a report. */
void tally_sort(Tally *tally) {
    if (tally->capacity == tally->n_cells) /* as no table is, but a sorted one */
        return;
    size_t n = 0;
    uint64_t used_bits = 0;
    for (size_t i = 0; i < tally->capacity; i++) {
        Cell cell = tally->cells[n] = tally->cells[i];
        used_bits |= cell.offset;
        n += cell.amount.samples != 0;
    }
    tally->capacity = tally->n_cells = n;
    Cell *spare = g_new(Cell, n);
    for (unsigned shift = 0; shift < 64 && used_bits >> shift; shift += DIGIT_BITS) {
        Cell *sorted = spare;
        sort_by_digit(tally->cells, sorted, n, shift);
        spare = tally->cells;
        tally->cells = sorted;
    }
    g_free(spare);
}

void tally_clear(Tally *tally) {
    g_free(tally->cells);
    *tally = (Tally){0};
}
