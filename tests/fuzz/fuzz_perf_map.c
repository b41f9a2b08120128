/* The input is a perf map. Each function is sampled as it is entered, and must keep its name in the
 * index whatever replaces it later. */
#include "daemon/naming/jit_table.h"
#include "lib/jit/perf_map.h"
#include "tests/fuzz/fuzz.h"

typedef struct {
    JitTable *table;
    uint64_t now_ns;
    GArray *offsets;
    GPtrArray *names;
} Runtime;

void fuzz_prepare(void) {
    const char *map = "1000 40 first\n0x1020 0x40 JS:*second a.js:1\r\n  1000\t8 third\n"
                      "1000 8 third\nffffffff0000 ffff last\n2000 10 unfinished";
    fuzz_seed(map, strlen(map));
}

static uint64_t sample(Runtime *runtime, uint64_t address, uint64_t time_ns) {
    return jit_table_offset(runtime->table, address, (TimeSpan){time_ns, time_ns});
}

static void enter(const JitEntry *entry, void *data) {
    Runtime *runtime = data;
    require(entry->size > 0 && entry->name[0] && strlen(entry->name) <= JIT_NAME_MAX);
    sample(runtime, entry->start + entry->size, runtime->now_ns);
    JitTimes times = {runtime->now_ns, 0, runtime->now_ns + 1};
    jit_table_add(runtime->table, entry, &times);
    uint64_t offset = sample(runtime, entry->start + entry->size / 2, ++runtime->now_ns);
    g_array_append_val(runtime->offsets, offset);
    g_ptr_array_add(runtime->names, g_strdup(entry->name));
    sample(runtime, entry->start, runtime->now_ns / 2);
    if (runtime->now_ns % 4 == 0)
        jit_table_expire(runtime->table, runtime->now_ns - 2);
}

void fuzz_one(const uint8_t *data, size_t size) {
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    size_t n_unnamed = 0;
    Runtime runtime = {jit_table_new(&n_unnamed), 0, offsets, names};
    perf_map_parse((const char *)data, size, 0, enter, &runtime);
    g_autoptr(SymbolIndex) index = jit_table_take_index(runtime.table);
    for (guint i = 0; i < offsets->len; i++) {
        const Symbol *symbol = symbol_index_find(index, g_array_index(offsets, uint64_t, i));
        require(symbol && g_str_equal(symbol_index_name(index, symbol), names->pdata[i]));
    }
    jit_table_free(runtime.table);
    require(n_unnamed == 0);
}
