/* Merges slices into buckets. A bucket is a run of slices within one minute, hour or day of UTC
 * that follow one another with no gap and are alike, so gaps, restarts and hosts survive folding.
 *
 * A bucket has one meter for each event. Its samples all start as lost, for whoever copies the
 * counts to move back. */
#pragma once

#include "lib/format/manifest.h"

/* Adds the slices of `from`, which may be buckets. `flags` go to each new bucket. */
void buckets_add(Manifest *buckets, const Manifest *from, uint64_t width_ns, uint32_t flags);
/* Once all have been added. */
void buckets_finish(Manifest *buckets);

/* Where a meter's counts belong. */
typedef struct {
    uint32_t bucket, meter;
    uint64_t excess; /* for each sample: its weight less the bucket's, modulo 2^64 */
} MeterPlace;

/* One for each meter of a manifest that was added; NULL if it was not. The caller frees them. */
MeterPlace *buckets_place(const Manifest *buckets, const Manifest *from);
