#include "tools/analysis/loops.h"

#include "lib/query/profile.h"
#include "tools/analysis/loop_lines.h"
#include "tools/analysis/nesting.h"

/* Instructions that follow one another in one innermost loop. */
typedef struct {
    uint64_t from, to;
    const Loop *loop;
} Stretch;

struct LoopMap {
    const Code *code;
    Code *own_code; /* the same, if it was opened for this map; else NULL */
    ImageNames *names;
    Callees *callees;
    GHashTable *stretches; /* Symbol -> GArray of Stretch, by address; shared with its cold parts */
    GPtrArray *loops;      /* an array of Loop for each function */
};

LoopMap *loop_map_new(const Code *code, ImageNames *names, GError **error) {
    if (!instructions_have_flow(code, error))
        return NULL;
    LoopMap *map = g_new0(LoopMap, 1);
    map->callees = callees_new(code, names);
    map->code = code;
    map->names = names;
    map->stretches = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    map->loops = g_ptr_array_new_with_free_func(g_free);
    return map;
}

void loop_map_free(LoopMap *map) {
    if (!map)
        return;
    g_ptr_array_unref(map->loops);
    g_hash_table_unref(map->stretches);
    callees_free(map->callees);
    code_free(map->own_code);
    g_free(map);
}

static bool is_cold_part_of(const Code *code, const Symbol *part, const Symbol *function) {
    const char *name = symbol_index_name(code->index, part);
    const char *start = symbol_index_name(code->index, function);
    return g_str_has_prefix(name, start) && g_str_has_prefix(name + strlen(start), COLD_SUFFIX);
}

static Instructions *decode_symbol(const Code *code, const Symbol *symbol) {
    Instructions *instructions = instructions_new();
    instructions_decode(instructions, code, symbol->address, symbol->size, false);
    return instructions;
}

static const Symbol *jump_target(const Code *code, const Instruction *instruction) {
    return instruction_jumps(instruction) ? symbol_index_find(code->index, instruction->target)
                                          : NULL;
}

/* The function that a cold part jumps back into. One that never does is in none of that function's
 * loops, and is its own owner like any other symbol. Names alone would confuse static functions. */
static const Symbol *owner_of(const Code *code, const Symbol *symbol) {
    if (!strstr(symbol_index_name(code->index, symbol), COLD_SUFFIX))
        return symbol;
    g_autoptr(Instructions) instructions = decode_symbol(code, symbol);
    for (guint i = 0; i < instructions->all->len; i++) {
        const Symbol *target = jump_target(code, instruction_at(instructions, i));
        if (target && is_cold_part_of(code, symbol, target))
            return target;
    }
    return symbol;
}

static int compare_symbols(const void *a, const void *b) {
    return ORDER((*(Symbol *const *)a)->address, (*(Symbol *const *)b)->address);
}

/* `parts` holds the function, and gets its cold parts. */
static Instructions *decode_function(const Code *code, const Symbol *function, GPtrArray *parts) {
    g_autoptr(Instructions) hot = decode_symbol(code, function);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < hot->all->len; i++) {
        const Symbol *target = jump_target(code, instruction_at(hot, i));
        if (target && g_hash_table_add(seen, (Symbol *)target) &&
            is_cold_part_of(code, target, function) && owner_of(code, target) == function)
            g_ptr_array_add(parts, (Symbol *)target);
    }
    if (parts->len == 1)
        return g_steal_pointer(&hot);
    g_ptr_array_sort(parts, compare_symbols);
    Instructions *all = instructions_new();
    for (guint i = 0; i < parts->len; i++) {
        const Symbol *part = parts->pdata[i];
        instructions_decode(all, code, part->address, part->size, false);
    }
    return all;
}

static Loop *describe_cycles(const GArray *cycles, const Instructions *instructions,
                             const Symbol *function) {
    Loop *loops = g_new0(Loop, cycles->len);
    for (guint i = 1; i < cycles->len; i++) {
        const Cycle *cycle = &g_array_index(cycles, Cycle, i);
        loops[i] = (Loop){.parent = cycle->parent ? &loops[cycle->parent] : NULL,
                          .depth = cycle->depth,
                          .n_entries = MAX(cycle->n_heads, 1),
                          .address = instruction_at(instructions, cycle->head)->address,
                          .function = function->address};
    }
    return loops;
}

static void find_stretches(LoopMap *map, const Instructions *instructions, const Symbol *function,
                           GArray *stretches) {
    g_autoptr(Graph) graph = graph_new(map->code, instructions, function->address, map->callees);
    g_autofree uint32_t *innermost = g_new0(uint32_t, graph->n_nodes);
    g_autoptr(GArray) cycles = nesting_find(graph, innermost);
    Loop *loops = describe_cycles(cycles, instructions, function);
    g_ptr_array_add(map->loops, loops);
    loops_find_lines(loops, cycles->len, instructions, innermost, map->names);

    Stretch *last = NULL;
    for (guint i = 0; i < instructions->all->len; i++) {
        const Instruction *instruction = instruction_at(instructions, i);
        Stretch next = {instruction->address, instruction->address + instruction->size,
                        innermost[i] ? &loops[innermost[i]] : &no_loop};
        if (!last || last->loop != next.loop || last->to != next.from) {
            g_array_append_val(stretches, next);
            last = &g_array_index(stretches, Stretch, stretches->len - 1);
        }
        last->to = next.to;
    }
}

/* Leaves an entry for `symbol`, also where it is a cold part that no jump was seen to lead to. */
static GArray *analyse(LoopMap *map, const Symbol *symbol) {
    const Symbol *function = owner_of(map->code, symbol);
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, (Symbol *)function);
    g_autoptr(Instructions) instructions = decode_function(map->code, function, parts);
    if (!g_ptr_array_find(parts, symbol, NULL)) {
        instructions_free(instructions);
        instructions = decode_symbol(map->code, function = symbol);
        g_ptr_array_set_size(parts, 0);
        g_ptr_array_add(parts, (Symbol *)symbol);
    }
    g_autoptr(GArray) stretches = g_array_new(FALSE, FALSE, sizeof(Stretch));
    if (instructions_find(instructions, function->address) >= 0)
        find_stretches(map, instructions, function, stretches);
    for (guint i = 0; i < parts->len; i++)
        g_hash_table_insert(map->stretches, parts->pdata[i], g_array_ref(stretches));
    return g_hash_table_lookup(map->stretches, symbol);
}

static int compare_to_stretch(const void *key, const void *element) {
    uint64_t address = *(const uint64_t *)key;
    const Stretch *stretch = element;
    return address < stretch->from ? -1 : address >= stretch->to;
}

const Loop *loop_map_find(LoopMap *map, uint64_t address) {
    const Symbol *symbol = symbol_index_find(map->code->index, address);
    const GArray *stretches =
        symbol ? g_hash_table_lookup(map->stretches, symbol) ?: analyse(map, symbol) : NULL;
    const Stretch *found = stretches && stretches->len
                               ? bsearch(&address, stretches->data, stretches->len, sizeof(Stretch),
                                         compare_to_stretch)
                               : NULL;
    return found ? found->loop : NULL;
}

static void *open_map(const Image *image, ImageNames *names, GError **error) {
    g_autoptr(Code) code = code_open(image, names, error);
    LoopMap *map = code ? loop_map_new(code, names, error) : NULL;
    if (map)
        map->own_code = g_steal_pointer(&code);
    return map;
}

static const Loop *find_in_map(void *map, uint64_t address) {
    return loop_map_find(map, address);
}

static void close_map(void *map) {
    loop_map_free(map);
}

const LoopFinder machine_code_loops = {open_map, find_in_map, close_map};
