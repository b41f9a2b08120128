#include "tools/analysis/nesting.h"

#define FINISHED UINT32_MAX

typedef struct {
    uint32_t order; /* of the visit, from 1; FINISHED once its component is */
    uint32_t low;   /* the earliest open node that it leads to */
    uint32_t edge;  /* the next to follow */
    uint32_t from;  /* the node that it was visited from */
    bool is_head, leads_to_itself;
} Node;

/* Tarjan's search for strongly connected components, without recursion. */
typedef struct {
    const Graph *graph;
    uint32_t *innermost;
    GArray *cycles;
    Node *nodes;
    uint32_t *open, n_open, n_visited;
} Search;

static Cycle *cycle_at(const Search *search, uint32_t number) {
    return &g_array_index(search->cycles, Cycle, number);
}

/* Padding runs into the code after it, but is no way in. */
static bool can_be_taken(const Graph *graph, uint32_t from, uint32_t to) {
    return graph->reached[from] || !graph->reached[to];
}

static void open_node(Search *search, uint32_t number, uint32_t from) {
    Node *node = &search->nodes[number];
    node->order = node->low = ++search->n_visited;
    node->edge = search->graph->starts[number];
    node->from = from;
    node->leads_to_itself = false;
    search->open[search->n_open++] = number;
}

static void close_component(Search *search, uint32_t root) {
    uint32_t loop = search->innermost[root];
    bool is_loop = search->open[search->n_open - 1] != root || search->nodes[root].leads_to_itself;
    if (is_loop) {
        Cycle cycle = {.parent = loop, .depth = cycle_at(search, loop)->depth + 1, .head = root};
        loop = search->cycles->len;
        g_array_append_val(search->cycles, cycle);
    }
    for (uint32_t node = FINISHED; node != root;) {
        node = search->open[--search->n_open];
        search->nodes[node].order = FINISHED;
        search->innermost[node] = loop;
        if (is_loop)
            cycle_at(search, loop)->head = MIN(cycle_at(search, loop)->head, node);
    }
}

/* Returns the node to go on from. */
static uint32_t follow_edge(Search *search, uint32_t at) {
    Node *node = &search->nodes[at];
    uint32_t next = graph_successor(search->graph, node->edge++);
    if (search->innermost[next] != search->innermost[at] || search->nodes[next].is_head)
        return at;
    if (!search->nodes[next].order) {
        open_node(search, next, at);
        return next;
    }
    node->leads_to_itself |= next == at;
    node->low = MIN(node->low, search->nodes[next].order);
    return at;
}

static void search_from(Search *search, uint32_t start) {
    open_node(search, start, FINISHED);
    for (uint32_t at = start; at != FINISHED;) {
        const Node *node = &search->nodes[at];
        if (node->edge < search->graph->starts[at + 1]) {
            at = follow_edge(search, at);
            continue;
        }
        if (node->low == node->order)
            close_component(search, at);
        else
            search->nodes[node->from].low = MIN(search->nodes[node->from].low, node->low);
        at = node->from;
    }
}

/* Gives heads to the loops from number `first` on. */
static void find_heads(Search *search, uint32_t first) {
    const Graph *graph = search->graph;
    const uint32_t *innermost = search->innermost;
    search->nodes[graph->entry].is_head |= innermost[graph->entry] >= first;
    for (uint32_t from = 0; from < graph->n_nodes; from++)
        for (uint32_t edge = graph->starts[from]; edge < graph->starts[from + 1]; edge++) {
            uint32_t to = graph_successor(graph, edge);
            search->nodes[to].is_head |= innermost[to] >= first &&
                                         innermost[to] != innermost[from] &&
                                         can_be_taken(graph, from, to);
        }
    for (uint32_t node = 0; node < graph->n_nodes; node++) {
        Cycle *cycle = cycle_at(search, innermost[node]);
        if (innermost[node] >= first && search->nodes[node].is_head && cycle->n_heads++ == 0 &&
            node < graph->n_nodes - 1)
            cycle->head = node;
    }
    for (uint32_t loop = first; loop < search->cycles->len; loop++)
        if (cycle_at(search, loop)->n_heads == 0)
            search->nodes[cycle_at(search, loop)->head].is_head = true;
}

GArray *nesting_find(const Graph *graph, uint32_t *innermost) {
    g_autofree Node *nodes = g_new0(Node, graph->n_nodes);
    g_autofree uint32_t *open = g_new0(uint32_t, graph->n_nodes);
    GArray *cycles = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(Cycle)), 1);
    Search search = {graph, innermost, cycles, nodes, open, 0, 0};
    for (uint32_t depth = 0, first = 0; depth < DEEPEST_LOOP && first < cycles->len; depth++) {
        first = cycles->len;
        for (uint32_t node = 0; node < graph->n_nodes; node++)
            nodes[node].order = cycle_at(&search, innermost[node])->depth == depth ? 0 : FINISHED;
        for (uint32_t node = 0; node < graph->n_nodes; node++)
            if (!nodes[node].order)
                search_from(&search, node);
        find_heads(&search, first);
    }
    return cycles;
}
