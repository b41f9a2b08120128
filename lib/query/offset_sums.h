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

    /* These are 0 but in thinned history, where one sample that was kept stands for several. */
    uint64_t dropped;        /* of `samples`, those that were not kept */
    uint64_t extra_variance; /* what that adds to the variance of `samples`, which is `samples` */
} Amount;

typedef struct {
    uint64_t offset;
    uint32_t origin, event;
    Amount amount;
} Cell;

typedef struct {
    Cell *cells;     /* with room for half as many as there are slots */
    uint32_t *slots; /* by hash: a cell's index plus 1, or 0 */
    size_t n_cells, n_slots;
} OffsetSums;

static inline void amount_add(Amount *sum, Amount amount) {
    sum->samples += amount.samples;
    sum->count += amount.count;
    sum->dropped += amount.dropped;
    sum->extra_variance += amount.extra_variance;
}

static inline uint64_t amount_kept(Amount amount) {
    return amount.samples - amount.dropped;
}

/* How many of its samples are worth one independent sample. It is 1 if none was dropped, and the
 * weight if all kept samples have the same. Where weights differ, the heavy ones count for more. */
static inline double amount_dispersion(Amount amount) {
    return 1 + (double)amount.extra_variance / (double)MAX(amount.samples, 1);
}

/* How many unthinned samples would be as noisy. This is at most amount_kept(). */
static inline double amount_effective_samples(Amount amount) {
    return (double)amount.samples / amount_dispersion(amount);
}

/* The cap lets 2^24 counts be summed, and is above any that thinning makes. */
static inline uint64_t count_extra_variance(const Count *count) {
    double samples = (double)count->samples, extra = samples * (samples / count->kept - 1);
    return (uint64_t)CLAMP(extra, 0, 0x1p40);
}

static inline Amount count_amount(const Count *count, uint64_t weight) {
    Amount amount = {.samples = count->samples, .count = count->samples * weight + count->excess};
    if (count->kept && count->kept < count->samples) {
        amount.dropped = count->samples - count->kept;
        amount.extra_variance = count_extra_variance(count);
    }
    return amount;
}

void offset_sums_add(OffsetSums *offset_sums, const Cell *cell);
/* Puts the cells in the order of their offsets. Nothing may be added afterwards. */
void offset_sums_sort(OffsetSums *offset_sums);
void offset_sums_clear(OffsetSums *offset_sums);
