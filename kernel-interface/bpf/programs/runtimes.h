/* Chooses the walker of a thread's interpreter, by its process. */
#pragma once

#include "kernel-interface/bpf/programs/thread.h"

/* Writes the thread's interpreted frames into `record->bytes`, and returns how many bytes they
 * take; or 0. `record` is in a map's value, and its header is the caller's. */
static __always_inline uint32_t walk_runtime(const Thread *thread, HelperRecord *record) {
    (void)thread;
    (void)record;
    return 0;
}
