/* A random subset of the samples, for a view that must be quick however many there are.
 *
 * Each event has a weight. A count of at least that many samples is taken as it is. Of the other
 * samples, one is drawn from each run of that many, and stands for them all. So every sum is
 * unbiased, and about the event's samples divided by its weight are taken, or fewer. The same part
 * and selection always give the same subset. */
#pragma once

#include "lib/format/counts.h"

/* Lists of these end with a weight of 0. An event that is not listed is taken whole. */
typedef struct SubsetWeight {
    const char *event;
    uint64_t weight;
} SubsetWeight;

/* The drawing from one image of one part. */
typedef struct Subset Subset;

Subset *subset_new(const SubsetWeight *weights, const Manifest *manifest, uint32_t image);
void subset_free(Subset *subset);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Subset, subset_free)

/* Leaves what is taken at the start of the groups, and of each one's counts. Returns how many
 * groups that is. */
size_t subset_take(Subset *subset, CountGroup *groups, size_t n_groups);
