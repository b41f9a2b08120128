/* The lines of /tmp/perf-PID.map, in which a JIT compiler names its code: START SIZE NAME, with the
 * numbers in hex. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PERF_MAP_NAME_MAX 1024 /* longer ones are cut */
#define PERF_MAP_ADDRESS_LIMIT (UINT64_C(1) << 48)

typedef struct {
    uint64_t start;
    uint32_t size;
    char name[PERF_MAP_NAME_MAX + 1];
    bool is_last; /* of the text */
} PerfMapEntry;

/* Passes on each sound line that ends with a newline, and skips the others. */
void perf_map_parse(const char *text, size_t size,
                    void (*handle)(const PerfMapEntry *entry, void *data), void *data);
