/* Thinning: rewrites several parts as one thinned file, with the layers of part.h. Slices become
 * minutes. The totals of samples and events do not change, and of the samples themselves a random,
 * weighted subset is kept: as many as fit, or all.
 *
 * Memory depends on the largest input, on the strata of all inputs, and on THIN_MAX_COUNTS. */
#pragma once

#include "lib/store/reader.h"

/* One file has about this many counts at most. */
#define THIN_MAX_COUNTS (1U << 19)
/* Samples to keep of each minute that has so many, whatever they take. */
#define THIN_LEAST_PER_MINUTE 100
/* As `bytes`: keep every sample. */
#define THIN_NOTHING UINT64_MAX

/* Called now and then. It may append to the journal. */
typedef void ThinPause(void *data);

typedef struct {
    uint64_t bytes;      /* the most for the file. One that must take more is marked as thinnest. */
    uint64_t room_bytes; /* if it would take more than this, ERROR_OVER_QUOTA */
    uint64_t seed;       /* decides which samples are kept */
    ThinPause *pause;    /* or NULL */
    void *data;
} ThinOptions;

/* Thins `n` consecutive parts of the store, from `first`, which are epochs or thinned files. The
 * result is published and synced, and from then on readers pass over the inputs, which the caller
 * removes. What is damaged gives a warning, and its samples count as lost; if all is, nothing is
 * published. ERROR_OVER_QUOTA means that fewer parts may succeed. */
bool thin_parts(const Store *store, guint first, guint n, const ThinOptions *options,
                GPtrArray *warnings, GError **error);

/* Gives an epoch its digest; see lib/store/digest.h. An epoch that is damaged gets none, so that
 * readers still meet the damage. */
bool thin_to_digest(const Store *store, Part *epoch, const ThinOptions *options, GError **error);
