/* Ward's hierarchical clustering. Up to WARD_LEAVES points it is exact. More are first gathered
 * into that many leaves, by halving the most scattered with k-means, which costs O(n log
 * WARD_LEAVES). */
#pragma once

#include "tools/statistics/points.h"

#define WARD_LEAVES 1000

/* A row of SciPy's linkage matrix. Nodes are the leaves, and then the merges in their order. */
typedef struct {
    uint32_t left, right;
    double height;
    size_t points;
} Merge;

typedef struct {
    size_t n_points, n_leaves;
    uint32_t *leaves; /* of each point */
    Merge *merges;    /* n_leaves - 1, lowest first */
} Dendrogram;

/* Needs a point. No leaf has points of two of the groups that `labels` gives, if it is not NULL. */
Dendrogram *ward_new(const Points *points, const uint32_t *labels, GRand *random);
void dendrogram_free(Dendrogram *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dendrogram, dendrogram_free)

/* Into `k` groups, or as many as there are leaves. */
void dendrogram_cut(const Dendrogram *tree, size_t k, uint32_t *labels);
