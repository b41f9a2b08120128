#include "daemon/naming/jit_table.h"

#include "lib/base/order.h"

#define REPLACED_MAX 4096
#define UNNAMED_PER_TABLE_MAX 65536
#define NODE_BYTES 64 /* of a tree, and of the allocator */
#define NOT_INDEXED UINT64_MAX

/* In a GRcBox. Trees hold functions that do not overlap, by their start. */
typedef struct {
    uint64_t start, end;
    uint64_t earliest_ns, since_ns; /* as in JitTimes */
    uint64_t until_ns;   /* when it was last certainly there; UINT64_MAX until it is replaced */
    uint64_t gone_ns;    /* when its successor was certainly there */
    uint64_t sampled_ns; /* the latest sample that it has been given */
    uint64_t offset;     /* of its start in the index */
    char name[];
} Function;

/* The stored samples at an address that has no name. */
typedef struct {
    uint64_t first_ns, last_ns;
    bool passed_over; /* the function that they may belong to has come and not taken them */
} Unnamed;

struct JitTable {
    GTree *current;
    GQueue replaced; /* the latest first */
    GTree *indexed;  /* by offset */
    GTree *unnamed;  /* Unnamed, by address */
    size_t *n_unnamed;
    uint64_t next_offset, closed_ns;
    uint64_t forgotten_ns; /* what was gone by then may have been dropped */
    size_t bytes;
    bool changed, has_reuse;
};

static int compare_keys(gconstpointer a, gconstpointer b, void *data) {
    (void)data;
    return ORDER(a, b);
}

static void *key(uint64_t number) {
    return GSIZE_TO_POINTER(number);
}

JitTable *jit_table_new(size_t *n_unnamed) {
    JitTable *table = g_new(JitTable, 1);
    *table = (JitTable){
        .current = g_tree_new_full(compare_keys, NULL, NULL, g_rc_box_release),
        .indexed = g_tree_new_full(compare_keys, NULL, NULL, g_rc_box_release),
        .unnamed = g_tree_new_full(compare_keys, NULL, NULL, g_free),
        .n_unnamed = n_unnamed,
        .next_offset = JIT_ADDRESS_LIMIT,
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

/* The first unnamed address in [start, end), or NULL. */
static GTreeNode *unnamed_in(const JitTable *table, uint64_t start, uint64_t end) {
    GTreeNode *node = g_tree_lower_bound(table->unnamed, key(start));
    return node && g_tree_node_key(node) < key(end) ? node : NULL;
}

static void index_function(JitTable *table, Function *function) {
    function->offset = function->start;
    if (overlapping(table->indexed, function->start, function->end) ||
        unnamed_in(table, function->start, function->end)) {
        function->offset = table->next_offset;
        table->next_offset += function->end - function->start;
    }
    g_tree_insert(table->indexed, key(function->offset), g_rc_box_acquire(function));
    table->bytes += function_bytes(function);
    table->changed = true;
}

static void drop_oldest_replaced(JitTable *table) {
    Function *function = g_queue_pop_tail(&table->replaced);
    table->forgotten_ns = MAX(table->forgotten_ns, function->gone_ns);
    table->bytes -= function_bytes(function);
    g_rc_box_release(function);
}

/* They were stored by their addresses, so it takes all in its range or none. */
static void name_earlier_samples(JitTable *table, Function *function) {
    GTreeNode *node = unnamed_in(table, function->start, function->end);
    bool takes = node && !overlapping(table->indexed, function->start, function->end);
    for (; node && g_tree_node_key(node) < key(function->end); node = g_tree_node_next(node)) {
        Unnamed *unnamed = g_tree_node_value(node);
        takes &= !unnamed->passed_over && unnamed->first_ns >= function->earliest_ns;
        unnamed->passed_over = true;
    }
    if (!takes)
        return;
    while ((node = unnamed_in(table, function->start, function->end))) {
        const Unnamed *unnamed = g_tree_node_value(node);
        function->sampled_ns = MAX(function->sampled_ns, unnamed->last_ns);
        g_tree_remove(table->unnamed, g_tree_node_key(node));
        --*table->n_unnamed;
    }
    index_function(table, function);
}

static bool has_others_samples(const Function *function) {
    return function->sampled_ns > function->until_ns;
}

static void retire(JitTable *table, Function *old, const JitTimes *times) {
    old->until_ns = times->before_ns;
    old->gone_ns = MAX(times->since_ns, old->until_ns);
    table->changed |= has_others_samples(old);
    g_tree_steal(table->current, key(old->start));
    g_queue_push_head(&table->replaced, old);
    if (table->replaced.length > REPLACED_MAX)
        drop_oldest_replaced(table);
}

static bool is_known(const JitTable *table, const JitEntry *entry) {
    const Function *known = overlapping(table->current, entry->start, entry->start + 1);
    return known && known->end >= entry->start + entry->size &&
           g_str_equal(entry->name, known->name);
}

static Function *function_new(const JitEntry *entry, const char *name, const JitTimes *times) {
    size_t length = strlen(name);
    Function *function = g_rc_box_alloc(sizeof *function + length + 1);
    *function = (Function){
        .start = entry->start,
        .end = entry->start + entry->size,
        .earliest_ns = times->earliest_ns,
        .since_ns = times->since_ns,
        .until_ns = UINT64_MAX,
        .offset = NOT_INDEXED,
    };
    memcpy(function->name, name, length + 1);
    return function;
}

void jit_table_add(JitTable *table, const JitEntry *entry, const JitTimes *times) {
    if (!entry->moved_from && is_known(table, entry))
        return;
    Function *moved =
        entry->moved_from ? g_tree_lookup(table->current, key(entry->moved_from)) : NULL;
    Function *function = function_new(entry, moved ? moved->name : entry->name, times);
    if (moved)
        retire(table, moved, times);
    for (Function *old; (old = overlapping(table->current, function->start, function->end));) {
        table->has_reuse |= !g_str_equal(old->name, function->name);
        retire(table, old, times);
    }
    g_tree_insert(table->current, key(function->start), function);
    table->bytes += function_bytes(function);
    name_earlier_samples(table, function);
}

bool jit_table_has_reuse(const JitTable *table) {
    return table->has_reuse;
}

void jit_table_expire(JitTable *table, uint64_t before_ns) {
    while (table->replaced.length > 0 &&
           ((Function *)g_queue_peek_tail(&table->replaced))->gone_ns < before_ns)
        drop_oldest_replaced(table);
}

void jit_table_close(JitTable *table, uint64_t at_ns) {
    table->closed_ns = MIN(table->closed_ns, at_ns);
}

size_t jit_table_bytes(const JitTable *table) {
    return table->bytes;
}

/* The first that may have been there at that time or later. */
static Function *function_at(const JitTable *table, uint64_t address, uint64_t time_ns) {
    Function *found = overlapping(table->current, address, address + 1);
    if (found && found->since_ns <= time_ns)
        return found;
    for (const GList *link = table->replaced.head; link; link = link->next) {
        Function *old = link->data;
        if (old->start <= address && address < old->end && time_ns < old->gone_ns)
            found = old;
    }
    return found;
}

static uint64_t leave_unnamed(JitTable *table, uint64_t address, uint64_t time_ns) {
    if (overlapping(table->indexed, address, address + 1))
        return JIT_NOWHERE; /* the index has a function there that has since been replaced */
    Unnamed *unnamed = g_tree_lookup(table->unnamed, key(address));
    if (!unnamed) {
        if (g_tree_nnodes(table->unnamed) >= UNNAMED_PER_TABLE_MAX ||
            *table->n_unnamed >= JIT_UNNAMED_MAX)
            return JIT_NOWHERE;
        unnamed = g_new(Unnamed, 1);
        *unnamed = (Unnamed){.first_ns = time_ns};
        g_tree_insert(table->unnamed, key(address), unnamed);
        ++*table->n_unnamed;
    }
    unnamed->first_ns = MIN(unnamed->first_ns, time_ns);
    unnamed->last_ns = MAX(unnamed->last_ns, time_ns);
    return address;
}

uint64_t jit_table_offset(JitTable *table, uint64_t address, TimeSpan when) {
    Function *function = function_at(table, address, when.first_ns);
    bool is_certain = function && function->since_ns <= when.first_ns;
    if (when.last_ns > table->closed_ns || (!is_certain && when.first_ns < table->forgotten_ns))
        return JIT_NOWHERE;
    if (!function)
        return leave_unnamed(table, address, when.last_ns);
    if (when.last_ns < function->earliest_ns || when.last_ns > function->until_ns)
        return JIT_NOWHERE;
    if (function->offset == NOT_INDEXED)
        index_function(table, function);
    function->sampled_ns = MAX(function->sampled_ns, when.last_ns);
    return function->offset + (address - function->start);
}

bool jit_table_has_unnamed(const JitTable *table) {
    return g_tree_nnodes(table->unnamed) > 0;
}

static gboolean list_function(void *offset, void *value, void *list) {
    const Function *function = value;
    if (function->name[0] && !has_others_samples(function))
        symbol_list_add(list, function->name, GPOINTER_TO_SIZE(offset),
                        function->end - function->start, UINT64_MAX, BINDING_GLOBAL);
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

void jit_table_mark_changed(JitTable *table) {
    table->changed = true;
}
