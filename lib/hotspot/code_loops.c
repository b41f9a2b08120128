#include "lib/hotspot/code_loops.h"

#include "lib/base/order.h"

typedef struct {
    uint32_t from, to;
    uint32_t next; /* another edge to the same instruction, plus 1; or 0 */
} Edge;

typedef struct {
    uint32_t first_edge; /* that leads here, plus 1; or 0 */
    uint32_t loop;       /* the last that it was found in, plus 1 */
    uint8_t n_followed;  /* of its two ways on */
    bool is_reached, is_on_path;
} Node;

typedef struct {
    Node *nodes; /* by offset */
    GArray *edges, *back_edges;
} Graph;

/* Depth first, so that an edge to an instruction on the path is one that leads back. */
static void explore(Graph *graph, const JvmCode *code, uint32_t entry) {
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_array_append_val(path, entry);
    graph->nodes[entry].is_reached = graph->nodes[entry].is_on_path = true;
    while (path->len > 0) {
        uint32_t from = g_array_index(path, uint32_t, path->len - 1);
        Node *node = &graph->nodes[from];
        if (node->n_followed == 2) {
            node->is_on_path = false;
            path->len--;
            continue;
        }
        Effect effect = jvm_code_decode(code, from);
        uint64_t target, to = from + effect.size;
        bool jumps = jvm_code_jumps(code, &effect, &target);
        bool goes_on = node->n_followed == 0 && effect_goes_on(&effect) && to < code->size;
        node->n_followed = goes_on && jumps ? 1 : 2;
        if (!goes_on && !jumps)
            continue;
        Edge edge = {from, (uint32_t)(goes_on ? to : target), 0};
        Node *next = &graph->nodes[edge.to];
        edge.next = next->first_edge;
        next->first_edge = g_array_append_val(graph->edges, edge)->len;
        if (next->is_on_path)
            g_array_append_val(graph->back_edges, edge);
        if (!next->is_reached) {
            next->is_reached = next->is_on_path = true;
            g_array_append_val(path, edge.to);
        }
    }
}

static void add_member(Graph *graph, GArray *members, uint32_t offset, uint32_t loop) {
    if (graph->nodes[offset].loop != loop)
        g_array_append_val(members, offset);
    graph->nodes[offset].loop = loop;
}

/* Goes against the edges from the branch, and stops at its target. */
static GArray *find_members(Graph *graph, const Edge *back, uint32_t loop) {
    GArray *members = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    add_member(graph, members, back->to, loop);
    add_member(graph, members, back->from, loop);
    for (guint i = 1; i < members->len; i++) {
        for (uint32_t e = graph->nodes[g_array_index(members, uint32_t, i)].first_edge; e;) {
            const Edge *edge = &g_array_index(graph->edges, Edge, e - 1);
            add_member(graph, members, edge->from, loop);
            e = edge->next;
        }
    }
    return members;
}

static int compare_sizes(const void *a, const void *b) {
    return ORDER((*(GArray *const *)a)->len, (*(GArray *const *)b)->len);
}

GPtrArray *jvm_code_loops(const JvmCode *code, uint64_t entry) {
    GPtrArray *loops = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    if (entry >= code->size || code->size > LOOP_MEMBERS_MAX)
        return loops;
    g_autofree Node *nodes = g_new0(Node, code->size);
    g_autoptr(GArray) edges = g_array_new(FALSE, FALSE, sizeof(Edge));
    g_autoptr(GArray) back_edges = g_array_new(FALSE, FALSE, sizeof(Edge));
    Graph graph = {nodes, edges, back_edges};
    explore(&graph, code, (uint32_t)entry);
    size_t n_members = 0;
    for (guint i = 0; i < back_edges->len && n_members <= LOOP_MEMBERS_MAX; i++) {
        const Edge *back = &g_array_index(back_edges, Edge, i);
        g_autoptr(GArray) members = find_members(&graph, back, i + 1);
        n_members += members->len;
        if (back->to == entry || nodes[entry].loop != i + 1)
            g_ptr_array_add(loops, g_steal_pointer(&members));
    }
    if (n_members > LOOP_MEMBERS_MAX)
        g_ptr_array_set_size(loops, 0);
    g_ptr_array_sort(loops, compare_sizes);
    return loops;
}
