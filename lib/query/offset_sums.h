/* One image's samples, summed by offset before anything is named. Every count of every selected
 * slice passes through offset_sums_add(), so this is a flat table of its own. Zero is an empty
 * table. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/format/counts.h"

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
} OffsetSums;

static inline void amount_add(Amount *sum, Amount amount) {
    sum->samples += amount.samples;
    sum->count += amount.count;
}

static inline Amount count_amount(const Count *count, uint64_t weight) {
    return (Amount){count->samples, count->samples * weight + count->excess};
}

void offset_sums_add(OffsetSums *offset_sums, const Cell *cell);
/* Leaves the cells at the start of `cells`, by offset. Nothing may be added afterwards. */
void offset_sums_sort(OffsetSums *offset_sums);
void offset_sums_clear(OffsetSums *offset_sums);
