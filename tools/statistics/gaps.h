/* Whether values along one axis fall into two sides, or are one population however widely spread.
 *
 * The sides must be further apart than noise can put them, and by enough to matter. Between them
 * must lie either a gap that the spacing of the values next to it does not explain, or a valley
 * with few values between two peaks. Where neither side spreads by more than noise, a wide gap
 * will do. Spread alone, with any tail up to an exponential one, is no reason to cut. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const double *values; /* rising, in units of noise */
    size_t n;
    double weight;  /* its part, up to 1, of the false alarms that all axes are allowed */
    double assumed; /* see counts_assumed() */
    double chance;  /* for an axis fitted to the values: the standard errors that fitting gains */
} Axis;

typedef struct {
    size_t below; /* how many values are on the lower side; 0 if there is no cut */
    bool is_gap;
    double clarity; /* compares cuts; any gap's is above any valley's */
} Cut;

Cut axis_cut(const Axis *axis);
