/* The runtimes whose functions can be named, and which file holds each. */
#pragma once

#include <stdbool.h>

typedef enum {
    RUNTIME_NONE,
    RUNTIME_PYTHON,
    RUNTIME_RUBY,
    RUNTIME_PHP,
    RUNTIME_JAVA,
    RUNTIME_NODE,
    N_RUNTIME_KINDS,
} RuntimeKind;

typedef unsigned RuntimeSet; /* a bit for each kind */
#define RUNTIMES_ALL ((1U << N_RUNTIME_KINDS) - 2)

static inline bool runtime_set_has(RuntimeSet set, RuntimeKind kind) {
    return set & 1U << kind;
}

/* As the key `runtimes` has it. */
const char *runtime_kind_name(RuntimeKind kind);
/* Whether its names come from a worker's reads of the process's memory. */
bool runtime_kind_needs_memory(RuntimeKind kind);

/* What a file of that name may hold. A program such as python3 may be only a stub that calls a
 * library, so the runtime's reader has the last word. */
RuntimeKind runtime_kind_of_path(const char *path);
