/* Decides how many samples to keep of what. Private to lib/retention.
 *
 * A stratum is the samples of one bucket, event, owner and image. A pool is the strata that are
 * drawn from together, and keeps at least one sample. As a rule it is those of one command, cgroup,
 * user and image. Where a bucket has more of those than it may keep samples, a command's small ones
 * share a pool, whatever their image. Small commands share one too, but only in waits. */
#pragma once

#include "lib/retention/draw.h"

typedef struct {
    uint64_t samples, events;
} Sum;

typedef struct {
    uint32_t slice, meter, owner, image;
    Sum exact;     /* what was sampled */
    Sum weighted;  /* what the inputs' counts say; it differs where they were drawn from a pool */
    uint64_t kept; /* the real samples of those counts */
    uint32_t pool; /* set by strata_allot() */
} Stratum;

typedef struct Strata Strata;

/* `owners` is the manifest whose tasks are the owners. Both must outlive the strata. */
Strata *strata_new(const Manifest *buckets, const Manifest *owners);
void strata_free(Strata *strata);

/* The number of the stratum, from 0. It is added if it is new. */
uint32_t strata_find(Strata *strata, uint32_t slice, uint32_t meter, uint32_t owner,
                     uint32_t image);
uint32_t strata_size(const Strata *strata);
Stratum *strata_at(const Strata *strata, uint32_t number);

/* The length that a bucket's samples are allotted by. No sound one is longer than a day. */
static inline double bucket_minutes(const Manifest *buckets, uint32_t index) {
    return (double)CLAMP(manifest_slice(buckets, index)->duration_ns, 1, NS_PER_DAY) /
           NS_PER_MINUTE;
}

/* Returns the array of Pool that keeps about `per_minute` samples of each minute. Two thirds of
 * them go to the pools in proportion to their samples, and the rest to the smallest, which so keep
 * all that they have for longest. A pool for a lower number is a union of those for a higher one.
 * No stratum may be added after the first call. */
GArray *strata_allot(Strata *strata, double per_minute);
