#include "lib/base/read_memory.h"

#define VARIABLE "EVERPROF_READ_MEMORY"

bool read_memory_check(uint64_t base_bytes, uint64_t memory_bytes, uint64_t disk_bytes,
                       GError **error) {
    uint64_t cap_bytes = base_bytes + READ_MEMORY_RATIO * disk_bytes, raised_bytes = 0;
    if (memory_bytes <= cap_bytes)
        return true;
    const char *raised = g_getenv(VARIABLE);
    g_autoptr(GError) problem = NULL;
    if (raised && *raised && !size_parse(raised, &raised_bytes, &problem))
        return FAIL(error, ERROR_USAGE, "needs " VARIABLE ", but %s", problem->message);
    g_autofree char *cap = size_format(MAX(cap_bytes, raised_bytes));
    return memory_bytes <= raised_bytes ||
           FAIL(error, ERROR_TOO_MANY,
                "would take over %s of memory, which is out of proportion to its size; if you "
                "trust it, set " VARIABLE " to a larger size, such as 8G",
                cap);
}
