/* The loops of a graph, and how they nest.
 *
 * A loop is a largest set of nodes that all lead to one another, and its heads are where it is
 * entered. With the edges into its heads taken away, what loops remain in it are its children.
 * Where each loop has one head, which then dominates it, these are exactly the natural loops; a
 * cycle with several, which dominators would miss, is one irreducible loop. Costs O(edges) a level.
 */
#pragma once

#include "tools/analysis/graph.h"

#define DEEPEST_LOOP 64

typedef struct {
    uint32_t parent; /* 0 for none */
    uint32_t depth;
    uint32_t n_heads;
    uint32_t head; /* the first; or the loop's first node, if no instruction is a head */
} Cycle;

/* Returns Cycle, parents first, where element 0 stands for no loop. Gives each node the number of
 * its innermost loop in `innermost`, which starts as zeros. */
GArray *nesting_find(const Graph *graph, uint32_t *innermost);
