/* A runtime's reader: the half of its support that runs in a worker. It answers a question of the
 * collector's half, from the runtime's file and the process's memory. Both are hostile input. The
 * form of questions and answers is the runtime's own. */
#pragma once

#include <gelf.h>

#include "lib/runtimes/process_memory.h"

typedef struct {
    Elf *elf;              /* the runtime's file, if the question asked for it; or NULL */
    uint64_t bias;         /* with `elf`: what to add to its link-time addresses */
    ProcessMemory *memory; /* if the question asked for it; or NULL */
    uint64_t file_size;    /* with `elf` */
} RuntimeSource;

/* The question is aligned for any type. False if it cannot be answered. */
typedef bool RuntimeReader(const RuntimeSource *source, const void *question, size_t size,
                           GString *answer);
