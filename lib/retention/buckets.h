/* Merges slices into buckets. A bucket is a run of slices within one minute or hour of UTC that
 * follow one another with no gap and are alike, so gaps, restarts and hosts survive thinning.
 *
 * A bucket has one meter for each event. */
#pragma once

#include "lib/format/manifest.h"

/* Adds the slices of `from`, which may be buckets. A bucket of waits never takes slices of two
 * parts, nor two buckets, so that a wait that lasts through a part fills whole buckets. */
void buckets_add(Manifest *buckets, const Manifest *from, uint64_t width_ns);

/* Where a meter's counts belong. */
typedef struct {
    uint32_t bucket, meter;
} MeterPlace;

/* One for each meter of a manifest that was added; NULL if it was not. The caller frees them. */
MeterPlace *buckets_place(const Manifest *buckets, const Manifest *from);
