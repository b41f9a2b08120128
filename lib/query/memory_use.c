#include "lib/query/memory_use.h"

#include "lib/base/read_memory.h"

#define CELL_BYTES 80 /* with its row, but for the amounts */
#define IMAGE_BYTES 1024
#define STRING_BYTES 64
#define CONTEXT_BYTES 48

uint64_t memory_use_besides_cells(const QueryRun *run) {
    const Profile *profile = run->profile;
    return profile->origins->len * sizeof(Origin) +
           (uint64_t)profile->catalog.images->len * IMAGE_BYTES + profile->catalog.path_bytes +
           (uint64_t)g_hash_table_size(profile->strings) * STRING_BYTES +
           2 * function_table_bytes(profile->function_table) +
           (uint64_t)numbering_size(run->contexts) * CONTEXT_BYTES +
           (run->stacks ? raw_stacks_memory_bytes(run->stacks) : 0);
}

bool memory_use_check(const QueryRun *run, uint64_t besides_cells_bytes, const char *store,
                      GError **error) {
    uint64_t cells_bytes = __atomic_load_n(&run->n_cells, __ATOMIC_RELAXED) *
                           (CELL_BYTES + run->profile->events->len * sizeof(Amount));
    uint64_t base_bytes =
        run->stacks || run->has_read_functions ? READ_STACKS_MEMORY_BYTES : READ_MEMORY_BYTES;
    if (read_memory_check(base_bytes, besides_cells_bytes + cells_bytes, run->disk_bytes, error))
        return true;
    g_prefix_error(error, "%s ", store);
    return false;
}
