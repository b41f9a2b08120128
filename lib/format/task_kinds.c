#include "lib/format/task_kinds.h"

#include <xxhash.h>

#include "lib/base/numbering.h"
#include "lib/format/function_tasks.h"
#include "lib/format/path_links.h"

typedef enum {
    COLUMN_KINDS,
    COLUMN_PIDS,
    COLUMN_TIDS,
    COLUMN_BIRTHS,
    COLUMN_STARTS,
    COLUMN_NAMES,
    N_COLUMNS,
} Column;

typedef struct {
    Task task;
    uint64_t has_functions;
    uint64_t copies; /* see find_copies() */
} KindKey;

/* For each task, a hash of the paths by which it used the images that have several. Which of them
 * a report may show depends on the tasks that it selects, so those of one kind must agree. */
static uint64_t *find_copies(const Manifest *manifest) {
    uint64_t *copies = g_new0(uint64_t, manifest->tasks->len);
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        const ImageEntry *image = manifest_image(manifest, i);
        for (guint l = 0; image->paths->len > 1 && l < image->links->len; l++) {
            const PathLink *link = &g_array_index(image->links, PathLink, l);
            copies[link->task] += XXH3_64bits_withSeed(&link->path, sizeof link->path, i);
        }
    }
    return copies;
}

TaskKinds *task_kinds_new(const Manifest *manifest) {
    /* A record of the journal is read once, to be sealed. */
    if (manifest->slices->len < 2 || manifest->tasks->len < 2)
        return NULL;
    g_autoptr(TaskKinds) kinds = g_new(TaskKinds, 1);
    *kinds = (TaskKinds){*manifest, g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    GArray *listed = kinds->listed.tasks = g_array_new(FALSE, FALSE, sizeof(Task));
    kinds->listed.function_tasks = g_array_new(FALSE, TRUE, sizeof(bool));
    g_autofree uint64_t *copies = find_copies(manifest);
    g_autoptr(Numbering) numbers = numbering_new(sizeof(KindKey));
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        KindKey key = {task_kind(*manifest_task(manifest, i)), task_has_functions(manifest, i),
                       copies[i]};
        uint32_t kind = numbering_add(numbers, &key) - 1;
        g_array_append_val(kinds->of_tasks, kind);
        if (kind == listed->len)
            g_array_append_val(listed, key.task);
        if (key.has_functions)
            function_tasks_add(&kinds->listed, kind);
    }
    return listed->len <= manifest->tasks->len / 2 ? g_steal_pointer(&kinds) : NULL;
}

void task_kinds_free(TaskKinds *kinds) {
    if (!kinds)
        return;
    g_array_unref(kinds->listed.tasks);
    g_array_unref(kinds->listed.function_tasks);
    g_array_unref(kinds->of_tasks);
    g_free(kinds);
}

static int64_t difference(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

void task_kinds_encode(const TaskKinds *kinds, const Manifest *manifest, GString *strings,
                       GHashTable *numbers, GString *out) {
    GString *columns[N_COLUMNS];
    for (Column c = 0; c < N_COLUMNS; c++)
        columns[c] = g_string_new(NULL);
    const Task *previous = &(Task){0};
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        put_varint(columns[COLUMN_KINDS], g_array_index(kinds->of_tasks, uint32_t, i));
        put_signed(columns[COLUMN_PIDS], difference(task->pid, previous->pid));
        put_signed(columns[COLUMN_TIDS], difference(task->tid, task->pid));
        put_signed(columns[COLUMN_BIRTHS], difference(task->born_ms, previous->born_ms));
        put_signed(columns[COLUMN_STARTS],
                   difference(difference(task->started_ms, task->born_ms),
                              difference(previous->started_ms, previous->born_ms)));
        put_varint(columns[COLUMN_NAMES], task->thread_comm != task->comm);
        if (task->thread_comm != task->comm)
            put_string_number(columns[COLUMN_NAMES], strings, numbers, task->thread_comm,
                              G_MAXINT32);
        previous = task;
    }
    put_varint(out, manifest->tasks->len);
    for (Column c = 0; c < N_COLUMNS; c++) {
        put_span(out, columns[c]->str, columns[c]->len);
        g_string_free(columns[c], TRUE);
    }
}

size_t task_kinds_count_tasks(Cursor in) {
    return in.at ? cursor_count(&in) : 0;
}

static bool list_each_task(Manifest *manifest, const GArray *of_tasks, const GPtrArray *strings,
                           Cursor columns[N_COLUMNS]) {
    Manifest kinds = *manifest;
    g_autoptr(GArray) listed = kinds.tasks;
    g_autoptr(GArray) have_functions = kinds.function_tasks;
    manifest->tasks = g_array_set_size(g_array_new(FALSE, FALSE, sizeof(Task)), of_tasks->len);
    manifest->function_tasks = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(bool)),
                                                have_functions->len ? of_tasks->len : 0);
    uint64_t pid = 0, born_ms = 0, boot_ms = 0;
    for (uint32_t i = 0; i < of_tasks->len; i++) {
        uint32_t kind = g_array_index(of_tasks, uint32_t, i);
        Task *task = manifest_task(manifest, i);
        *task = g_array_index(listed, Task, kind);
        task->pid = (int32_t)(pid += (uint64_t)cursor_signed(&columns[COLUMN_PIDS]));
        task->tid = (int32_t)(pid + (uint64_t)cursor_signed(&columns[COLUMN_TIDS]));
        task->born_ms = (int64_t)(born_ms += (uint64_t)cursor_signed(&columns[COLUMN_BIRTHS]));
        boot_ms += (uint64_t)cursor_signed(&columns[COLUMN_STARTS]);
        task->started_ms = (int64_t)(born_ms + boot_ms);
        task->thread_comm = cursor_below(&columns[COLUMN_NAMES], 2)
                                ? strings->pdata[cursor_below(&columns[COLUMN_NAMES], strings->len)]
                                : task->comm;
        if (task_has_functions(&kinds, kind))
            g_array_index(manifest->function_tasks, bool, i) = true;
    }
    bool is_sound = true;
    for (Column c = 0; c < N_COLUMNS; c++)
        is_sound &= !columns[c].failed;
    return is_sound;
}

bool task_kinds_decode(Manifest *manifest, TaskDetail detail, const GPtrArray *strings, Cursor in) {
    if (!in.at)
        return true;
    guint n = (guint)cursor_count(&in), n_kinds = manifest->tasks->len;
    Cursor columns[N_COLUMNS];
    for (Column c = 0; c < N_COLUMNS; c++)
        columns[c] = cursor_span(&in);
    g_autoptr(GArray) of_tasks = g_array_set_size(g_array_new(FALSE, FALSE, sizeof(uint32_t)), n);
    Cursor kinds = columns[COLUMN_KINDS];
    for (guint i = 0; i < n; i++)
        g_array_index(of_tasks, uint32_t, i) = (uint32_t)cursor_below(&kinds, n_kinds);
    if (in.failed || kinds.failed)
        return false;
    if (detail == EACH_TASK)
        return list_each_task(manifest, of_tasks, strings, columns);
    manifest->task_kinds = g_steal_pointer(&of_tasks);
    return true;
}
