/* Makes one index of those that several sources have of an image. Private to lib/query.
 *
 * An archive has only the functions that it needs, and may lie. Where indexes disagree, a store's
 * is believed, else the most archives; a tie leaves the functions unnamed. */
#pragma once

#include "lib/symbols/index.h"

typedef struct IndexMerge IndexMerge;

IndexMerge *index_merge_new(void);
void index_merge_free(IndexMerge *merge);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IndexMerge, index_merge_free)

typedef struct {
    const char *source; /* must outlive the merge */
    bool is_store, has_all_symbols;
} IndexOrigin;

void index_merge_add(IndexMerge *merge, const SymbolIndex *index, IndexOrigin origin);

typedef struct {
    SymbolIndex *index; /* NULL if none was added, or for a tie about the image's layout */
    bool has_all_symbols;
    char *dispute; /* reads on from the image's path and a colon; NULL if all agree */
} MergedIndex;

/* The caller owns what the result points to. */
MergedIndex index_merge_finish(IndexMerge *merge);
