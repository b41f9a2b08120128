/* The input is a perf map. Each function is sampled as it is entered, and must keep its name in the
 * index whatever replaces it later. */
#include "daemon/naming/jit_table.h"
#include "tests/fuzz/fuzz.h"

typedef struct {
    JitTable *table;
    uint64_t now_ns;
    GArray *offsets;
    GPtrArray *names;
} Process;

void fuzz_prepare(void) {
    const char *map = "1000 40 first\n0x1020 0x40 JS:*second a.js:1\r\n  1000\t8 third\n"
                      "1000 8 third\nffffffff0000 ffff last\n2000 10 unfinished";
    fuzz_seed(map, strlen(map));
}

static void enter(const PerfMapEntry *entry, void *data) {
    Process *process = data;
    require(entry->size > 0 && entry->name[0] && strlen(entry->name) <= PERF_MAP_NAME_MAX);
    jit_table_offset(process->table, entry->start + entry->size, process->now_ns);
    jit_table_add(process->table, entry, ++process->now_ns);
    uint64_t offset =
        jit_table_offset(process->table, entry->start + entry->size / 2, process->now_ns);
    g_array_append_val(process->offsets, offset);
    g_ptr_array_add(process->names, g_strdup(entry->name));
    jit_table_offset(process->table, entry->start, process->now_ns / 2);
    if (process->now_ns % 4 == 0)
        jit_table_expire(process->table, process->now_ns - 2);
}

void fuzz_one(const uint8_t *data, size_t size) {
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    size_t n_unnamed = 0;
    Process process = {jit_table_new(&n_unnamed), 0, offsets, names};
    perf_map_parse((const char *)data, size, enter, &process);
    g_autoptr(SymbolIndex) index = jit_table_take_index(process.table);
    for (guint i = 0; i < offsets->len; i++) {
        const Symbol *symbol = symbol_index_find(index, g_array_index(offsets, uint64_t, i));
        require(symbol && g_str_equal(symbol_index_name(index, symbol), names->pdata[i]));
    }
    jit_table_free(process.table);
    require(n_unnamed == 0);
}
