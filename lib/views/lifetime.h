/* For how long each of two builds existed, so that their costs a second can be compared.
 *
 * The store does not say when a program started or ended. A build is taken to exist on a host from
 * its first sample to its last, except while the other build had plainly replaced it. Where
 * the times of those samples are not stored, they are estimated from the counts of the slices. */
#pragma once

#include "lib/query/query.h"
#include "lib/views/changes.h"

typedef struct {
    double seconds; /* summed over hosts */
    bool is_rough;  /* it ran in too few slices to tell how much of them it filled */
} Lifetime;

bool lifetimes_measure(const Query *const builds[N_SIDES], Lifetime lifetimes[N_SIDES],
                       GError **error);
