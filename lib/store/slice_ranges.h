/* Which slices parts have. A sequence number alone does not say: a folder may hold the files of two
 * stores, or of a store and its clone, and each numbers its slices from the same start. So where
 * numbers meet, the parts' manifests are read for their runs. */
#pragma once

#include "lib/format/part.h"

typedef struct SliceRanges SliceRanges;

/* Remembers what it has read of each part, so the parts must outlive it. */
SliceRanges *slice_ranges_new(void);
void slice_ranges_free(SliceRanges *ranges);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SliceRanges, slice_ranges_free)

typedef enum {
    SHARES_NONE,
    SHARES_SOME,
    SHARES_ALL,
} Sharing;

/* How many of the slices of `part` are in `other` too. A damaged `other` has none. A damaged `part`
 * has nothing to lose, and is judged by its numbers. */
bool slice_ranges_compare(SliceRanges *ranges, Part *part, Part *other, Sharing *sharing,
                          GError **error);
