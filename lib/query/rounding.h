/* Decides whose counts are summed by function before they are named. Only for rows that tell no two
 * addresses of a function apart, and only by an index that has all symbols: with fewer, a debug
 * file may yet find one function inside another. Private to lib/query.
 *
 * An archive's counts are summed by its own index, before they join those of other hosts. A store's
 * are summed by the very index that will name them, once they are enough to repay loading it. */
#pragma once

#include "lib/select/catalog.h"

#define ROUNDING_LEAST_CELLS 2048 /* a smaller tally stays in the cache */

typedef struct {
    bool is_allowed;
    Archive *archive;   /* or NULL */
    GHashTable *images; /* Image -> its FunctionSums or NULL, while that archive is read */
} Rounding;

Rounding rounding_make(bool is_allowed);
void rounding_clear(Rounding *rounding);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rounding, rounding_clear)

/* Before each part. `archive` is NULL for a store. */
void rounding_begin_part(Rounding *rounding, Archive *archive);

/* Threads may call these at once, for different images. */

/* NULL if the image's counts are to go to its tally as they are. In a store, that may change as the
 * tally grows. */
FunctionSums *rounding_find(Rounding *rounding, Image *image);
/* After the image's counts in each part. */
void rounding_end_part(Rounding *rounding, Image *image);
/* After all parts. Only then is the image's tally complete. */
void rounding_finish(Image *image);
