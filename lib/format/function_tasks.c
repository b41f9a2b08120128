#include "lib/format/function_tasks.h"

#include "lib/format/path_links.h"

void function_tasks_add(Manifest *manifest, uint32_t task) {
    GArray *flags = manifest->function_tasks;
    g_array_set_size(flags, MAX(flags->len, task + 1));
    g_array_index(flags, bool, task) = true;
}

void function_tasks_copy(Manifest *manifest, const Manifest *from, const uint32_t *tasks) {
    for (uint32_t i = 0; i < from->function_tasks->len; i++)
        if (task_has_functions(from, i) && tasks[i] != TASK_LEFT_OUT)
            function_tasks_add(manifest, tasks[i]);
}

bool function_tasks_encode(const Manifest *manifest, GString *out) {
    for (uint32_t i = 0; manifest->function_tasks->len > 0 && i < manifest->tasks->len; i++)
        put_varint(out, task_has_functions(manifest, i));
    return manifest->function_tasks->len > 0;
}

bool function_tasks_decode(Manifest *manifest, Cursor in) {
    for (uint32_t i = 0; in.at && i < manifest->tasks->len; i++)
        if (cursor_below(&in, 2))
            function_tasks_add(manifest, i);
    return !in.failed;
}
