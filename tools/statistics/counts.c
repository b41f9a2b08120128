#include "tools/statistics/counts.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>

#define OF_COUNT 0.04
#define OF_TOTAL 0.005
#define ANSCOMBE (3.0 / 8)

Counts *counts_new(size_t n_rows, size_t n_features, size_t n_events) {
    size_t width = n_features + n_events;
    Counts counts = {.n_rows = n_rows,
                     .n_features = n_features,
                     .n_events = n_events,
                     .width = width,
                     .events = g_new0(uint32_t, width),
                     .raw = g_new0(double, n_rows *width),
                     .scaled = g_new0(double, n_rows *width),
                     .floors = g_new0(double, n_events)};
    for (uint32_t e = 0; e < n_events; e++)
        counts.events[n_features + e] = e;
    return g_memdup2(&counts, sizeof counts);
}

void counts_free(Counts *counts) {
    if (!counts)
        return;
    g_free(counts->events);
    g_free(counts->raw);
    g_free(counts->scaled);
    g_free(counts->floors);
    g_free(counts);
}

static double deviation(const Counts *counts, size_t column, double count) {
    return sqrt(count + pow(OF_COUNT * count, 2) + counts->floors[counts->events[column]]);
}

double counts_scale(const Counts *counts, size_t column, double count) {
    double c = OF_COUNT;
    return log((1 + 2 * c * (c * count + deviation(counts, column, count))) /
               (1 + 2 * c * deviation(counts, column, 0))) /
           c;
}

double counts_proportional(const Counts *counts, size_t column, double count) {
    return OF_COUNT * count / deviation(counts, column, count);
}

double counts_assumed(const Counts *counts, size_t column, double count) {
    return sqrt(fmax(0, 1 - (count + ANSCOMBE) / pow(deviation(counts, column, count), 2)));
}

void counts_finish(Counts *counts) {
    size_t n = counts->n_rows, width = counts->width;
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < counts->n_features; j++)
            counts->raw[i * width + counts_total_column(counts, j)] += counts->raw[i * width + j];
    g_autofree double *totals = g_new(double, n);
    for (size_t e = 0; e < counts->n_events; e++) {
        for (size_t i = 0; i < n; i++)
            totals[i] = counts->raw[i * width + counts->n_features + e];
        counts->floors[e] = ANSCOMBE + pow(OF_TOTAL * gsl_stats_median(totals, 1, n), 2);
    }
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < width; j++)
            counts->scaled[i * width + j] = counts_scale(counts, j, counts->raw[i * width + j]);
}

Points counts_points(const Counts *counts, const double *values, size_t dimensions) {
    Points points = {g_new(const double *, counts->n_rows), counts->n_rows, dimensions};
    for (size_t i = 0; i < counts->n_rows; i++)
        points.at[i] = values + i * counts->width;
    return points;
}
