/* Sums an image's counts by function on their way to its tally. An image has many more sampled
 * addresses than functions, and a table of them all lies far outside the cache. What is in no
 * function goes to the tally as it is. Private to lib/query; rounding.h says when this is sound. */
#pragma once

#include "lib/format/counts.h"
#include "lib/query/offset_sums.h"
#include "lib/symbols/index.h"

typedef struct FunctionSums FunctionSums;

/* Keeps nothing of the index, and takes about 36 bytes for each function. NULL if it has none. */
FunctionSums *function_sums_new(const SymbolIndex *index, OffsetSums *offset_sums);
void function_sums_free(FunctionSums *sums);

static inline Amount count_amount(const Count *count, uint64_t weight) {
    return (Amount){count->samples, count->samples * weight + count->excess};
}

/* `key` gives the origin and event. The counts may be in any order, and reach the tally by the next
 * flush, at their functions' first bytes. */
void function_sums_add(FunctionSums *sums, Cell key, const Count *counts, size_t n,
                       uint64_t weight);
void function_sums_flush(FunctionSums *sums);
