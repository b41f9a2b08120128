/* Puts the rows of counts into groups, and chooses how many.
 *
 * A group is split for as long as gaps.h finds a cut in it. The method proposes two halves, and the
 * line through their means is the axis. Both methods minimise sums of squares, in which one row
 * among thousands counts for nothing, so each column and the line to the farthest row are axes too.
 */
#pragma once

#include "tools/statistics/counts.h"

#define MOST_GROUPS 64

typedef enum {
    METHOD_KMEANS,
    METHOD_HIERARCHICAL,
} Method;

typedef struct {
    Method method;
    uint32_t seed;
    size_t n_groups; /* 0 to choose; otherwise the plain method is run for that many */
} Grouping;

/* Labels each row, and returns the number of groups: the largest is 0, and none is empty. */
size_t groups_find(const Counts *counts, const Grouping *grouping, uint32_t *labels);
