/* Points in Euclidean space, as the methods of clustering take them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const double **at; /* lent */
    size_t n, dimensions;
} Points;

double squared_distance(const double *a, const double *b, size_t dimensions);

/* The means of `k` groups, one after another, and their sizes. An empty group's mean stays as it
 * was. NULL `labels` put every point in group 0. */
void points_means(const Points *points, const uint32_t *labels, size_t k, double *means,
                  size_t *sizes);
/* The sum of squared distances from those means. */
double points_scatter(const Points *points, const uint32_t *labels, const double *means);
