/* A matrix of sample counts, and the same on a scale whose unit is the noise.
 *
 * The noise of a count x is taken to have the variance x + (0.04 x)^2 + (0.005 T)^2 + 3/8, where T
 * is the median row's total for the event. The first term is sampling's. The next two keep what is
 * small beside the count, or beside the row, from mattering however many samples there are. The
 * scale is the integral of one over that deviation. */
#pragma once

#include "tools/statistics/points.h"

typedef struct {
    size_t n_rows, n_features, n_events;
    size_t width;         /* a column for each feature, and then one for each event's total */
    uint32_t *events;     /* of each column */
    double *raw, *scaled; /* row after row */
    double *floors;       /* for each event, the variance at a count of 0 */
} Counts;

/* Fill in the features' `events` and `raw`, and then call counts_finish(). */
Counts *counts_new(size_t n_rows, size_t n_features, size_t n_events);
void counts_finish(Counts *counts);
void counts_free(Counts *counts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Counts, counts_free)

static inline size_t counts_total_column(const Counts *counts, size_t column) {
    return counts->n_features + counts->events[column];
}

/* The first `dimensions` columns of `raw` or `scaled`. The caller frees `at`. */
Points counts_points(const Counts *counts, const double *values, size_t dimensions);

double counts_scale(const Counts *counts, size_t column, double count);
/* The part of the noise, from 0 to 1, that is in proportion to the count. */
double counts_proportional(const Counts *counts, size_t column, double count);
/* The part that is assumed, in proportion to the count or to the row, and is not sampling's. */
double counts_assumed(const Counts *counts, size_t column, double count);
