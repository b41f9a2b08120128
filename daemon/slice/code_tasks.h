/* Finds which tasks of a slice used which mapped code, as the place of a sample or in its stack. */
#pragma once

#include "daemon/slice/count_log.h"

typedef struct {
    uint32_t code, task; /* as the open slice numbers them */
} CodeTask;

/* Returns an array of CodeTask, each once. Call it before the log is packed. */
GArray *code_tasks_find(const CountLog *log, const StackTree *stacks, uint32_t n_codes);
