/* Folding: rewrites several parts as one folded part, with the layers of part.h. The numbers of
 * samples, and of the events that they stand for, do not change.
 *
 * Memory depends on the largest input, on the programs and images of all inputs, and on the caps
 * here and in fold_sums.h. It never depends on the number of counts. */
#pragma once

#include "lib/store/reader.h"

#define FOLD_MAX_FRAMES (1U << 20)
#define FOLD_MIN_FRAMES 4096U /* unless no stacks fit at all */

/* Called after each input of each layer. It may append to the journal. */
typedef void FoldPause(void *data);

typedef struct {
    FoldLevel folding;   /* no finer than any input's */
    uint64_t room_bytes; /* for all that it writes at any moment; else ERROR_OVER_QUOTA */
    /* More branches count as rare until the stacks take no more, if that helps. */
    uint64_t stacks_bytes;
    FoldPause *pause; /* or NULL */
    void *data;
} FoldOptions;

/* Folds `n` consecutive sealed parts of the store, from `first`. The result is published and
 * synced, and from then on readers pass over the inputs, which the caller removes. What is damaged
 * gives a warning, and its samples count as lost; if all is, nothing is published. */
bool fold_parts(const Store *store, guint first, guint n, const FoldOptions *options,
                GPtrArray *warnings, GError **error);
