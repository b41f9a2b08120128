/* Where the variance of points lies: along which directions, and between which groups. */
#pragma once

#include "tools/statistics/points.h"

/* Principal components of the covariance, largest first. One without variance is left out. */
typedef struct {
    size_t n;
    double total_variance;
    double *variances;
    double *loadings; /* for each component a unit vector, whose largest entry is positive */
    double *scores;   /* for each point, `n` */
} Components;

Components components_find(const Points *points, size_t most);
void components_clear(Components *components);

/* What stands for infinity, where groups differ and nothing varies within them. */
#define LARGEST_F_RATIO 1e9

/* A one-way analysis of variance. */
typedef struct {
    double between, within; /* mean squares */
    double f_ratio;         /* 0 where nothing varies, or for one group */
} Anova;

/* One for each dimension. `means` and `sizes` are those of points_means(). */
Anova *anova_new(const Points *points, const uint32_t *labels, size_t k, const double *means,
                 const size_t *sizes);
