/* What the in-kernel helper reports of each exec. Both compilers read this file. */
#pragma once

#include <stdint.h>

#define EXEC_RING_BYTES (512 * 1024)
#define EXEC_ARGUMENT_BYTES_MAX 2048
/* While the ring is over half full, so that a burst of execs keeps its names. */
#define EXEC_ARGUMENT_BYTES_CROWDED 128

typedef struct {
    uint64_t time_ns; /* after the kernel's own records of that exec */
    uint32_t pid, uid;
    uint8_t is_contained; /* in a pid namespace below the daemon's */
    uint8_t is_cut;
    char arguments[EXEC_ARGUMENT_BYTES_MAX]; /* as many as the record's size says */
} ExecRecord;
