/* Sums an archive's counts by function, with its own index, before they join those of other hosts.
 * A fleet has many more sampled addresses than functions, and a table of them all would take most
 * of a merge's time and memory. Only for rows that tell no two addresses of a function apart.
 * Private to lib/query. */
#pragma once

#include "lib/query/catalog.h"

typedef struct FunctionSums FunctionSums;

typedef struct {
    Archive *archive;   /* or NULL */
    GHashTable *images; /* Image -> its FunctionSums or NULL, while that archive is read */
} Rounding;

Rounding rounding_make(void);
void rounding_clear(Rounding *rounding);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rounding, rounding_clear)

/* Before each part. `archive` is NULL for a store, or if offsets must be kept. */
void rounding_begin_part(Rounding *rounding, Archive *archive);
/* NULL if the image's counts are to go to its tally as they are. Threads may ask at once,
 * for different images. */
FunctionSums *rounding_find(Rounding *rounding, Image *image);

/* Cells reach the image's tally, at their functions' first bytes, by the next flush. */
void function_sums_add(FunctionSums *sums, const Cell *cell);
void function_sums_flush(FunctionSums *sums);
