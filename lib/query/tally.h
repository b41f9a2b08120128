/* One image's samples, summed by offset before anything is named. Every count of every selected
 * slice passes through tally_add(), so this is a flat table of its own. Zero is an empty tally. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t samples;
    uint64_t count; /* of events: samples times their weights */
} Amount;

typedef struct {
    uint64_t offset;
    uint32_t origin, event;
    Amount amount;
} Cell;

typedef struct {
    Cell *cells;
    size_t n_cells, capacity;
} Tally;

static inline void amount_add(Amount *sum, Amount amount) {
    sum->samples += amount.samples;
    sum->count += amount.count;
}

void tally_add(Tally *tally, const Cell *cell);
/* Leaves the cells at the start of `cells`, by offset. Nothing may be added afterwards. */
void tally_sort(Tally *tally);
void tally_clear(Tally *tally);
