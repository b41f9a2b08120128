/* Lloyd's k-means, from greedy k-means++ starts. A round costs O(n k dimensions). */
#pragma once

#include "tools/statistics/points.h"

typedef struct {
    unsigned starts;    /* the one that ends with the least scatter wins */
    unsigned rounds;    /* at most; a start ends once no more than one point in 2,000 moves */
    size_t most_points; /* if not 0, starts see a sample of this many; two rounds on all follow */
} Effort;

/* Needs a point. Some groups stay empty if there are fewer than `k` distinct ones. */
void kmeans(const Points *points, size_t k, Effort effort, GRand *random, uint32_t *labels);
