/* How to get from a thread pointer to the thread-local variables of one ELF file. BPF programs
 * include this file too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    STORAGE_FIXED,     /* they lie at `offset` from the thread pointer */
    STORAGE_BY_MODULE, /* `slot` has the file's number in the thread's vector */
    /* `slot` has the distance from the thread pointer to the variable at `offset`. If the file was
     * loaded too late for that, it points at the file's number. */
    STORAGE_BY_DISTANCE,
} ThreadStorageKind;

typedef struct {
    uint64_t slot; /* as linked; the dynamic linker fills it */
    int64_t offset;
    int16_t vector;      /* from the thread pointer to the pointer to the thread's vector */
    uint16_t entry_size; /* in that vector */
    uint32_t kind;       /* a ThreadStorageKind */
} ThreadStorageLayout;
