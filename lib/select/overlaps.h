/* Remembers which slices and images a walk has met, so that each pair counts once.
 * Private to lib/select.
 *
 * Parts must be entered by rising rank. Then the result does not depend on the order of the
 * sources: all of an image's samples come before some of them, and slices before their buckets. */
#pragma once

#include "lib/format/part.h"

#define N_RANKS 16

typedef struct {
    const char *source; /* must outlive the walk */
    const char *rows;   /* as in ArchiveSelection, but NULL for none; equal ones are one pointer */
    bool is_whole;
    FoldLevel folding;
} Offer;

static inline unsigned offer_rank(const Offer *offer) {
    return (offer->rows ? 8 : 0) + 2 * folding_coarseness(offer->folding) + !offer->is_whole;
}

/* Slices of a part that bring the same news. */
typedef struct {
    bool *wanted;         /* for each slice */
    bool is_counted;      /* their totals have been met */
    GHashTable *repeated; /* the ImageIds whose counts have been met; the manifest owns them */
} Share;

typedef struct Overlaps Overlaps;

Overlaps *overlaps_new(void);
void overlaps_free(Overlaps *overlaps);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Overlaps, overlaps_free)

/* Divides the slices that are `in_range` and bring any news into an array of Share. Fails with
 * ERROR_UNSUPPORTED for an overlap that cannot be separated. */
GArray *overlaps_enter(Overlaps *overlaps, const Offer *offer, const Manifest *manifest,
                       const bool *in_range, GError **error);
