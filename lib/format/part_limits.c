#include "lib/format/part_limits.h"

#define MOST_STRING_BYTES 8192
#define MOST_DEPTH 4096
#define SEQUENCE_LIMIT (UINT64_C(1) << 62)

static bool fit(const char *const *strings, size_t n) {
    for (size_t i = 0; i < n; i++)
        if (strings[i] && strnlen(strings[i], MOST_STRING_BYTES + 1) > MOST_STRING_BYTES)
            return false;
    return true;
}
#define FIT(...) \
    fit((const char *[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))

static bool strings_fit(const Manifest *manifest) {
    bool sound = true;
    for (uint32_t i = 0; sound && i < manifest->hosts->len; i++) {
        const Host *host = manifest_host(manifest, i);
        sound = FIT(host->name, host->cpu, host->kernel, host->machine);
    }
    for (uint32_t i = 0; sound && i < manifest->slices->len; i++)
        sound = FIT(manifest_slice(manifest, i)->no_waits);
    for (uint32_t i = 0; sound && i < manifest->meters->len; i++)
        sound = FIT(g_array_index(manifest->meters, Meter, i).event);
    for (uint32_t i = 0; sound && i < manifest->programs->len; i++)
        sound = FIT(g_array_index(manifest->programs, ProgramTotal, i).app);
    for (uint32_t i = 0; sound && i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        sound =
            FIT(task->comm, task->thread_comm, task->app, task->cgroup, task->job, task->rank,
                task->command, task->ancestors, task->user_name, task->container_name, task->pod);
    }
    for (uint32_t i = 0; sound && i < manifest->images->len; i++) {
        const GPtrArray *paths = manifest_image(manifest, i)->paths;
        sound = fit((const char *const *)paths->pdata, paths->len);
    }
    return sound;
}

bool archive_check_manifest(const Manifest *manifest, bool is_folded, GError **error) {
    uint64_t least = 0;
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        if (slice->sequence < least || slice->sequence >= SEQUENCE_LIMIT ||
            slice_is_bucket(slice) != is_folded)
            return FAIL(error, ERROR_DAMAGED, "has malformed slices");
        least = slice_last_sequence(slice) + 1;
    }
    return strings_fit(manifest) ||
           FAIL(error, ERROR_DAMAGED, "has a name past the limit of %d bytes", MOST_STRING_BYTES);
}

bool archive_check_stacks(const StackTree *stacks, GError **error) {
    g_autofree uint16_t *depths = g_new0(uint16_t, (size_t)stack_tree_size(stacks) + 1);
    for (uint32_t number = 1; number <= stack_tree_size(stacks); number++) {
        depths[number] = depths[stack_tree_frame(stacks, number)->caller] + 1;
        if (depths[number] > MOST_DEPTH)
            return FAIL(error, ERROR_DAMAGED, "has a stack past the limit of %d frames",
                        MOST_DEPTH);
    }
    return true;
}
