#include "tools/statistics/points.h"

#define LANES 4

/* Separate sums, since the compiler may not reorder one. */
double squared_distance(const double *a, const double *b, size_t dimensions) {
    double sums[LANES] = {0};
    size_t j = 0;
    for (; j + LANES <= dimensions; j += LANES)
#pragma GCC unroll 4
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += (a[j + lane] - b[j + lane]) * (a[j + lane] - b[j + lane]);
    for (; j < dimensions; j++)
        sums[0] += (a[j] - b[j]) * (a[j] - b[j]);
    return sums[0] + sums[1] + sums[2] + sums[3];
}

void points_means(const Points *points, const uint32_t *labels, size_t k, double *means,
                  size_t *sizes) {
    size_t p = points->dimensions;
    memset(sizes, 0, k * sizeof *sizes);
    for (size_t i = 0; i < points->n; i++) {
        uint32_t group = labels ? labels[i] : 0;
        double *mean = means + group * p;
        if (sizes[group]++ == 0)
            memset(mean, 0, p * sizeof *mean);
        for (size_t j = 0; j < p; j++)
            mean[j] += points->at[i][j];
    }
    for (size_t group = 0; group < k; group++)
        for (size_t j = 0; sizes[group] && j < p; j++)
            means[group * p + j] /= (double)sizes[group];
}

double points_scatter(const Points *points, const uint32_t *labels, const double *means) {
    size_t p = points->dimensions;
    double sum = 0;
    for (size_t i = 0; i < points->n; i++)
        sum += squared_distance(points->at[i], means + (labels ? labels[i] * p : 0), p);
    return sum;
}
