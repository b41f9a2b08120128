/* The records of a jitdump file, jit-PID.dump, in which a JIT compiler logs each piece of code that
 * it makes or moves, with the time. The file may still be growing, and may hold anything. */
#pragma once

#include "lib/jit/jit_entry.h"

#define JITDUMP_MAGIC 0x4A695444

typedef struct {
    uint64_t offset;      /* of the next record; 0 at first */
    uint64_t header_hash; /* to notice a file that was written anew */
} JitdumpPlace;

typedef enum {
    JITDUMP_AT_END,
    JITDUMP_MORE,
    JITDUMP_MALFORMED, /* from the place on */
} JitdumpProgress;

/* Passes on the entries in up to `max_bytes` from the place, at least 4 KiB, and advances it. A
 * record counts once its name is written. Times that the file says are no clock's are 0. */
JitdumpProgress jitdump_read(int fd, JitdumpPlace *place, size_t max_bytes, JitEntryHandler *handle,
                             void *data);
