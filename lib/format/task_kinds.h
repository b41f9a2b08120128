/* A *kind* is what tasks have in common that differ only in their process and thread. A part with
 * many processes lists its kinds in place of its tasks, and SECTION_TASKS then gives the tasks. A
 * question that tells no processes apart reads the kinds alone, which may be a hundred times fewer.
 * Private to manifest_codec.c. */
#pragma once

#include "lib/format/bytes.h"
#include "lib/format/manifest.h"

typedef struct {
    Manifest listed;  /* borrows all from the manifest, but has the kinds for its tasks */
    GArray *of_tasks; /* uint32_t: each task's kind */
} TaskKinds;

/* NULL if the tasks are better stored as they are. */
TaskKinds *task_kinds_new(const Manifest *manifest);
void task_kinds_free(TaskKinds *kinds);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TaskKinds, task_kinds_free)

/* The content of SECTION_TASKS. `strings` and `numbers` are as for put_string_number(). */
void task_kinds_encode(const TaskKinds *kinds, const Manifest *manifest, GString *strings,
                       GHashTable *numbers, GString *out);

/* How many tasks that content has. */
size_t task_kinds_count_tasks(Cursor in);
/* The manifest's tasks are kinds. With EACH_TASK they are replaced, and otherwise it gets its
 * `task_kinds`. `strings` has the tables' strings by number. False if the content is malformed. */
bool task_kinds_decode(Manifest *manifest, TaskDetail detail, const GPtrArray *strings, Cursor in);
