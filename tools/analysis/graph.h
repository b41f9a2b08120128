/* Where control can go from each instruction of one function.
 *
 * Node N is instruction N. One more node, the last, stands for wherever the computed jumps go whose
 * tables were not found: to all the code that nothing else leads to. */
#pragma once

#include "tools/analysis/callees.h"
#include "tools/analysis/instructions.h"

/* gcc moves unlikely code of `parse` into `parse.cold`, or `parse.cold.1`. */
#define COLD_SUFFIX ".cold"

typedef struct {
    uint32_t n_nodes, entry;
    uint32_t *starts;   /* node N's successors are from starts[N] up to starts[N + 1] */
    GArray *successors; /* uint32_t */
    bool *reached;      /* from the entry; padding and handlers of exceptions are not */
} Graph;

/* There must be an instruction at `entry`. */
Graph *graph_new(const Code *code, const Instructions *instructions, uint64_t entry,
                 Callees *callees);
void graph_free(Graph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Graph, graph_free)

static inline uint32_t graph_successor(const Graph *graph, uint32_t edge) {
    return g_array_index(graph->successors, uint32_t, edge);
}
