/* Sums an image's counts by function before they join its sums by offset. An image has many more
 * sampled addresses than functions, and a table of them all lies far outside the cache. A count
 * that is in no function keeps its own offset. Private to lib/query.
 *
 * This is sound only for rows that tell no two addresses of a function apart, and only by an index
 * that has all symbols: with fewer, a debug file may yet find one function inside another. */
#pragma once

#include "lib/query/offset_sums.h"
#include "lib/select/catalog.h"

typedef struct FunctionSums FunctionSums;

/* Keeps nothing of the index, and takes about 52 bytes for each function. NULL if it has none. */
FunctionSums *function_sums_new(const SymbolIndex *index, OffsetSums *offset_sums);
void function_sums_free(FunctionSums *sums);

/* `key` gives the origin and event. The counts may be in any order. They reach the sums by offset
 * by the next flush, at their functions' first bytes. */
void function_sums_add(FunctionSums *sums, Cell key, const Count *counts, size_t n,
                       uint64_t weight);
/* The first byte of the function that holds the offset; or else the offset. */
uint64_t function_sums_round(const FunctionSums *sums, uint64_t offset);
void function_sums_flush(FunctionSums *sums); /* takes NULL */

/* What one run of a query has summed of one image. Threads may work on different images at once. */
typedef struct {
    Image *image;
    OffsetSums offsets;
    FunctionSums *archived; /* by the index of the archive that is being read; or NULL */

    /* Private. */
    bool has_asked_archive;
    FunctionSums *stored;       /* by the index that will name the image; or NULL */
    size_t cells_before_stored; /* SIZE_MAX once it is settled whether there is one */
    char padding[64];           /* keeps the next image's out of these cache lines */
} ImageSums;

void image_sums_free(ImageSums *sums); /* takes NULL */
/* Where the counts from that archive, or from a store for NULL, are summed by function. NULL if
 * they go straight to `offsets`, as a store's do until they are enough to repay loading the index.
 */
FunctionSums *image_sums_by_function(ImageSums *sums, Archive *archive);
/* Call this before the counts of another archive, or of a store. */
void image_sums_end_archive(ImageSums *sums);
/* Completes and sorts `offsets`. */
void image_sums_finish(ImageSums *sums);
