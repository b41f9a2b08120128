/* The lines of /tmp/perf-PID.map, in which a JIT compiler names its code: START SIZE NAME, with the
 * numbers in hex. */
#pragma once

#include "lib/jit/jit_entry.h"

/* Passes on each sound line that ends with a newline, and skips the others. The line that ends the
 * text gets the time `last_ns`. */
void perf_map_parse(const char *text, size_t size, uint64_t last_ns, JitEntryHandler *handle,
                    void *data);
