#include "tools/analysis/graph.h"

#include <elf.h>

#include "tools/analysis/machines.h"

#define MOST_ENTRIES 65536U
#define MOST_TABLES 1024

typedef struct {
    const Code *code;
    const Instructions *instructions;
    Graph *graph;
    GArray *tables; /* FoundTable */
} Builder;

typedef struct {
    int jump;
    JumpTable table;
} FoundTable;

/* False if no instruction of this function starts there. */
static bool add_edge_to(const Builder *builder, uint64_t address) {
    int found = instructions_find(builder->instructions, address);
    if (found < 0 || instruction_at(builder->instructions, found)->address != address)
        return false;
    g_array_append_val(builder->graph->successors, found);
    return true;
}

static void find_tables(const Builder *builder) {
    const Instructions *instructions = builder->instructions;
    for (int i = 0; i < (int)instructions->all->len && builder->tables->len < MOST_TABLES; i++) {
        FoundTable found = {.jump = i};
        if (instruction_at(instructions, i)->flow == FLOW_COMPUTED &&
            (builder->code->machine == EM_AARCH64 ? arm64_find_table
                                                  : x86_find_table)(instructions, i, &found.table))
            g_array_append_val(builder->tables, found);
    }
}

static uint64_t entries_before_next_table(const Builder *builder, const JumpTable *table) {
    uint64_t n = MOST_ENTRIES;
    for (guint i = 0; i < builder->tables->len; i++) {
        uint64_t other = g_array_index(builder->tables, FoundTable, i).table.address;
        if (other > table->address)
            n = MIN(n, (other - table->address) / table->entry_size);
    }
    return n;
}

static bool is_cold_code(const SymbolIndex *index, uint64_t address) {
    const Symbol *symbol = symbol_index_find(index, address);
    return symbol && strstr(symbol_index_name(index, symbol), COLD_SUFFIX);
}

/* If no bounds check was found, a table ends at the first entry that is no valid target. */
static void add_table_edges(const Builder *builder, const JumpTable *table) {
    size_t n = MIN(table->n_entries ?: MOST_ENTRIES, entries_before_next_table(builder, table));
    g_autofree uint8_t *bytes = g_malloc(n * table->entry_size);
    n = code_read(builder->code, table->address, bytes, n * table->entry_size) / table->entry_size;
    for (size_t i = 0; i < n; i++) {
        uint64_t entry = 0;
        memcpy(&entry, bytes + i * table->entry_size, table->entry_size);
        entry = GUINT64_FROM_LE(entry);
        if (table->is_signed)
            entry = sign_extend(entry, 8 * table->entry_size);
        uint64_t target = table->base + (entry << table->shift);
        if (!add_edge_to(builder, target) && !table->n_entries &&
            !is_cold_code(builder->code->index, target))
            return;
    }
}

static bool is_tail_call(const Builder *builder, int jump) {
    for (int at = jump; at >= MAX(jump - JUMP_SEQUENCE, 0); at--) {
        const Instruction *instruction = instruction_at(builder->instructions, at);
        if (at < jump && instruction->flow != FLOW_NEXT)
            return false;
        if ((builder->code->machine == EM_AARCH64 ? arm64_leaves : x86_leaves)(instruction))
            return true;
    }
    return false;
}

static void add_computed_edges(const Builder *builder, int jump) {
    Graph *graph = builder->graph;
    for (guint i = 0; i < builder->tables->len; i++)
        if (g_array_index(builder->tables, FoundTable, i).jump == jump)
            add_table_edges(builder, &g_array_index(builder->tables, FoundTable, i).table);
    uint32_t anywhere = graph->n_nodes - 1;
    if (graph->successors->len == graph->starts[jump] && !is_tail_call(builder, jump))
        g_array_append_val(graph->successors, anywhere);
}

static void add_edges(const Builder *builder, int node, Callees *callees) {
    const Instruction *instruction = instruction_at(builder->instructions, node);
    Flow flow = instruction->flow;
    if (instruction_jumps(instruction))
        add_edge_to(builder, instruction->target);
    if (flow == FLOW_COMPUTED)
        add_computed_edges(builder, node);
    if (flow == FLOW_NEXT || flow == FLOW_PADDING || flow == FLOW_BRANCH ||
        (flow == FLOW_CALL && !call_never_returns(callees, instruction)))
        add_edge_to(builder, instruction->address + instruction->size);
}

static void reach_from(Graph *graph, uint32_t start) {
    g_autoptr(GArray) pending = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    graph->reached[start] = true;
    g_array_append_val(pending, start);
    for (guint i = 0; i < pending->len; i++) {
        uint32_t node = g_array_index(pending, uint32_t, i);
        for (uint32_t edge = graph->starts[node]; edge < graph->starts[node + 1]; edge++) {
            uint32_t next = graph_successor(graph, edge);
            if (!graph->reached[next])
                g_array_append_val(pending, next);
            graph->reached[next] = true;
        }
    }
}

static void adopt_unreached(Graph *graph, const Instructions *instructions) {
    for (uint32_t node = 0; node < graph->n_nodes - 1; node++)
        if (!graph->reached[node] && instruction_at(instructions, node)->flow != FLOW_PADDING) {
            g_array_append_val(graph->successors, node);
            reach_from(graph, node);
        }
    graph->starts[graph->n_nodes] = graph->successors->len;
}

Graph *graph_new(const Code *code, const Instructions *instructions, uint64_t entry,
                 Callees *callees) {
    uint32_t n = instructions->all->len;
    Graph *graph = g_new(Graph, 1);
    *graph = (Graph){.n_nodes = n + 1,
                     .entry = instructions_find(instructions, entry),
                     .starts = g_new0(uint32_t, n + 2),
                     .successors = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                     .reached = g_new0(bool, n + 1)};
    g_autoptr(GArray) tables = g_array_new(FALSE, FALSE, sizeof(FoundTable));
    Builder builder = {code, instructions, graph, tables};
    find_tables(&builder);
    for (uint32_t node = 0; node < n; node++) {
        add_edges(&builder, (int)node, callees);
        graph->starts[node + 1] = graph->successors->len;
    }
    graph->starts[n + 1] = graph->starts[n];
    reach_from(graph, graph->entry);
    if (graph->reached[n])
        adopt_unreached(graph, instructions);
    return graph;
}

void graph_free(Graph *graph) {
    if (!graph)
        return;
    g_free(graph->starts);
    g_array_unref(graph->successors);
    g_free(graph->reached);
    g_free(graph);
}
