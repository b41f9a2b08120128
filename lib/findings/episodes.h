/* Finds the times in which a load was abruptly higher than before. It knows nothing of stores.
 *
 * An *edge* is a boundary between steps at which the means of the 1, 2, 4, ... or 32 steps on each
 * side differ beyond noise. Noise has two parts: that of sampling, from the number of samples, and
 * the load's own *wander*, which is how much neighbouring windows of that width usually differ. So
 * a load that is bursty, or follows the time of day, needs a larger edge. An *episode* runs from a
 * rising edge until the load is back. The end of a dip starts none. */
#pragma once

#include "lib/findings/activity.h"

#define EPISODE_LEAST_STEPS 8 /* fewer have no episodes */

typedef struct {
    const Load *loads;
    const double *watched; /* the seconds for which each step was; 0 for one that was not */
    uint32_t n_steps;
    uint64_t step_ns;
    double least_rise; /* in seconds of load for each second */
    /* For each step, the load that a sample which thinning missed could stand for. Or NULL. */
    const double *missed;
} Curve;

typedef struct {
    uint32_t from, to;           /* steps */
    uint32_t base_from, base_to; /* those that it is measured against */
    double before, during;       /* of a lasting episode, `during` is of its beginning */
    bool is_lasting;             /* it did not end soon */
    bool is_ongoing;
    bool was_idle;
} Episode;

/* An array of Episode, by their starts. One may lie within a lasting one. */
GArray *episodes_find(const Curve *curve);

static inline double episode_added(const Episode *episode) {
    return episode->during - episode->before;
}

/* A lasting episode is measured by its beginning, since the load may follow the time of day. */
static inline uint32_t episode_measured_to(const Episode *episode) {
    return episode->is_lasting ? MIN(episode->to, episode->from + 32) : episode->to;
}

/* In load, times steps. */
static inline double episode_cost(const Episode *episode) {
    return episode_added(episode) * (episode->to - episode->from);
}
