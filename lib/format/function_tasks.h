/* Which tasks of a part may have a runtime's functions in their stacks. A question about functions
 * reads a part's stacks only if it selects such a task. */
#pragma once

#include "lib/format/bytes.h"
#include "lib/format/manifest.h"

static inline bool task_has_functions(const Manifest *manifest, uint32_t task) {
    return task < manifest->function_tasks->len &&
           g_array_index(manifest->function_tasks, bool, task);
}

void function_tasks_add(Manifest *manifest, uint32_t task);
/* Adds those of another manifest. `tasks` gives each one's index here, or TASK_LEFT_OUT. */
void function_tasks_copy(Manifest *manifest, const Manifest *from, const uint32_t *tasks);

/* The content of SECTION_FUNCTIONS in the tables. Writing returns false if there is no such task,
 * and reading returns false if the content is malformed. */
bool function_tasks_encode(const Manifest *manifest, GString *out);
bool function_tasks_decode(Manifest *manifest, Cursor in);
