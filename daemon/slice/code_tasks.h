/* Finds which tasks of a slice used which mapped code, as the place of a sample or in its stack. */
#pragma once

#include "lib/format/journal_record.h"

typedef struct {
    uint32_t code, task; /* as the open slice numbers them */
} CodeTask;

/* Returns an array of CodeTask, each once. Call it before the counts are named. */
GArray *code_tasks_find(const JournalRecord *record, uint32_t n_codes);
