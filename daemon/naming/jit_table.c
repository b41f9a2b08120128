#include "daemon/naming/jit_table.h"

#define REPLACED_MAX 4096
#define UNNAMED_PER_TABLE_MAX 65536
#define NODE_BYTES 64 /* of a tree, and of the allocator */
#define NOT_INDEXED UINT64_MAX

/* In a GRcBox. Trees hold functions that do not overlap, by their start. */
typedef struct {
    uint64_t start, end;
    uint64_t since_ns, until_ns;
    uint64_t offset; /* of its start in the index */
    char name[];
} Function;

struct JitTable {
    GTree *current;
    GQueue replaced; /* the latest first */
    GTree *indexed;  /* by offset */
    GTree *unnamed;  /* addresses */
    size_t *n_unnamed;
    uint64_t next_offset, closed_ns;
    size_t bytes;
    bool changed;
};

static int compare_keys(gconstpointer a, gconstpointer b, void *data) {
    (void)data;
    return (a > b) - (a < b);
}

static void *key(uint64_t number) {
    return GSIZE_TO_POINTER(number);
}

JitTable *jit_table_new(size_t *n_unnamed) {
    JitTable *table = g_new(JitTable, 1);
    *table = (JitTable){
        .current = g_tree_new_full(compare_keys, NULL, NULL, g_rc_box_release),
        .indexed = g_tree_new_full(compare_keys, NULL, NULL, g_rc_box_release),
        .unnamed = g_tree_new_full(compare_keys, NULL, NULL, NULL),
        .n_unnamed = n_unnamed,
        .next_offset = PERF_MAP_ADDRESS_LIMIT,
        .closed_ns = UINT64_MAX,
        .changed = true,
    };
    return table;
}

void jit_table_free(JitTable *table) {
    if (!table)
        return;
    g_tree_unref(table->current);
    g_tree_unref(table->indexed);
    *table->n_unnamed -= (size_t)g_tree_nnodes(table->unnamed);
    g_tree_unref(table->unnamed);
    g_queue_clear_full(&table->replaced, g_rc_box_release);
    g_free(table);
}

static size_t function_bytes(const Function *function) {
    return g_rc_box_get_size((void *)function) + NODE_BYTES;
}

/* A function of the tree that overlaps [start, end), where keys are addresses. */
static Function *overlapping(GTree *tree, uint64_t start, uint64_t end) {
    GTreeNode *after = g_tree_lower_bound(tree, key(end));
    GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(tree);
    Function *function = node ? g_tree_node_value(node) : NULL;
    return function && function->end > start ? function : NULL;
}

static void index_function(JitTable *table, Function *function) {
    function->offset = function->start;
    if (overlapping(table->indexed, function->start, function->end)) {
        function->offset = table->next_offset;
        table->next_offset += function->end - function->start;
    }
    g_tree_insert(table->indexed, key(function->offset), g_rc_box_acquire(function));
    table->bytes += function_bytes(function);
    table->changed = true;
}

static void drop_oldest_replaced(JitTable *table) {
    Function *function = g_queue_pop_tail(&table->replaced);
    table->bytes -= function_bytes(function);
    g_rc_box_release(function);
}

static void name_earlier_samples(JitTable *table, Function *function) {
    for (GTreeNode *node; (node = g_tree_lower_bound(table->unnamed, key(function->start))) &&
                          g_tree_node_key(node) < key(function->end);) {
        if (function->offset == NOT_INDEXED)
            index_function(table, function);
        g_tree_remove(table->unnamed, g_tree_node_key(node));
        --*table->n_unnamed;
    }
}

void jit_table_add(JitTable *table, const PerfMapEntry *entry, uint64_t since_ns) {
    uint64_t end = entry->start + entry->size;
    for (Function *old; (old = overlapping(table->current, entry->start, end));) {
        if (old->start == entry->start && old->end == end && g_str_equal(old->name, entry->name))
            return;
        old->until_ns = since_ns;
        g_tree_steal(table->current, key(old->start));
        g_queue_push_head(&table->replaced, old);
        if (table->replaced.length > REPLACED_MAX)
            drop_oldest_replaced(table);
    }
    size_t length = strlen(entry->name);
    Function *function = g_rc_box_alloc(sizeof *function + length + 1);
    *function = (Function){entry->start, end, since_ns, UINT64_MAX, NOT_INDEXED};
    memcpy(function->name, entry->name, length + 1);
    g_tree_insert(table->current, key(function->start), function);
    table->bytes += function_bytes(function);
    name_earlier_samples(table, function);
}

void jit_table_expire(JitTable *table, uint64_t before_ns) {
    while (table->replaced.length > 0 &&
           ((Function *)g_queue_peek_tail(&table->replaced))->until_ns < before_ns)
        drop_oldest_replaced(table);
}

void jit_table_close(JitTable *table, uint64_t at_ns) {
    table->closed_ns = MIN(table->closed_ns, at_ns);
}

size_t jit_table_bytes(const JitTable *table) {
    return table->bytes;
}

static Function *function_at(const JitTable *table, uint64_t address, uint64_t time_ns) {
    Function *found = overlapping(table->current, address, address + 1);
    if (found && found->since_ns <= time_ns)
        return found;
    for (const GList *link = table->replaced.head; link; link = link->next) {
        Function *old = link->data;
        if (old->start <= address && address < old->end && time_ns < old->until_ns)
            found = old;
    }
    return found;
}

uint64_t jit_table_offset(JitTable *table, uint64_t address, uint64_t time_ns) {
    if (time_ns >= table->closed_ns)
        return JIT_NOWHERE;
    Function *function = function_at(table, address, time_ns);
    if (function) {
        if (function->offset == NOT_INDEXED)
            index_function(table, function);
        return function->offset + (address - function->start);
    }
    if (overlapping(table->indexed, address, address + 1))
        return JIT_NOWHERE; /* the index has a function there that has since been replaced */
    int before = g_tree_nnodes(table->unnamed);
    if (before < UNNAMED_PER_TABLE_MAX && *table->n_unnamed < JIT_UNNAMED_MAX)
        g_tree_insert(table->unnamed, key(address), NULL);
    *table->n_unnamed += (size_t)(g_tree_nnodes(table->unnamed) - before);
    return address;
}

bool jit_table_has_unnamed(const JitTable *table) {
    return g_tree_nnodes(table->unnamed) > 0;
}

static gboolean list_function(void *offset, void *value, void *list) {
    const Function *function = value;
    symbol_list_add(list, function->name, GPOINTER_TO_SIZE(offset), function->end - function->start,
                    UINT64_MAX, BINDING_GLOBAL);
    return FALSE;
}

SymbolIndex *jit_table_take_index(JitTable *table) {
    if (!table->changed)
        return NULL;
    table->changed = false;
    g_autoptr(SymbolList) list = symbol_list_new();
    g_tree_foreach(table->indexed, list_function, list);
    SymbolIndex *index = symbol_index_new();
    index->coverage = SYMBOLS_FULL;
    symbol_index_fill(index, list);
    return index;
}
