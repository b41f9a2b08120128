#include "lib/select/owner_sums.h"

#include "lib/base/numbering.h"

#define MOST_SUMS (1U << 20)

/* All that a task's unit, command and state depend on. A manifest has each text once. */
typedef struct {
    const char *cgroup, *command, *app, *comm;
    uint32_t state, is_throttled;
} Owner;

struct OwnerSums {
    const Manifest *manifest;
    uint32_t *owners; /* for each task */
    GArray *tasks;    /* uint32_t: the first of each owner */
    Count *table;     /* for each of the manifest's meters, one for each owner */
};

OwnerSums *owner_sums_new(const Manifest *manifest) {
    g_autoptr(OwnerSums) sums = g_new(OwnerSums, 1);
    *sums = (OwnerSums){.manifest = manifest,
                        .owners = g_new(uint32_t, manifest->tasks->len),
                        .tasks = g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    g_autoptr(Numbering) numbers = numbering_new(sizeof(Owner));
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        Owner owner = {task->cgroup, task->command,    task->app,
                       task->comm,   task->wait.state, task->wait.is_throttled};
        sums->owners[i] = numbering_add(numbers, &owner) - 1;
        if (sums->owners[i] == sums->tasks->len)
            g_array_append_val(sums->tasks, i);
    }
    size_t n = (size_t)manifest->meters->len * sums->tasks->len;
    if (n > MOST_SUMS)
        return NULL;
    sums->table = g_new0(Count, n);
    return g_steal_pointer(&sums);
}

void owner_sums_free(OwnerSums *sums) {
    if (!sums)
        return;
    g_free(sums->owners);
    g_array_unref(sums->tasks);
    g_free(sums->table);
    g_free(sums);
}

void owner_sums_add(OwnerSums *sums, const CountGroup *groups, size_t n_groups) {
    for (const CountGroup *group = groups; group < groups + n_groups; group++) {
        size_t row = (size_t)group_meter(sums->manifest, group) * sums->tasks->len;
        Count *sum = &sums->table[row + sums->owners[group->task]];
        for (size_t i = 0; i < group->n_counts; i++) {
            sum->samples += group->counts[i].samples;
            sum->excess += group->counts[i].excess;
        }
    }
}

void owner_sums_visit(const OwnerSums *sums, CountVisitor *visit, void *data) {
    guint n_owners = sums->tasks->len;
    CountGroup group = {.cpu = CPU_ANY, .n_counts = 1};
    for (; group.slice < sums->manifest->slices->len; group.slice++) {
        uint32_t n_meters = manifest_slice(sums->manifest, group.slice)->n_meters;
        for (group.meter = 0; group.meter < n_meters; group.meter++) {
            size_t row = (size_t)group_meter(sums->manifest, &group) * n_owners;
            for (guint owner = 0; owner < n_owners; owner++) {
                group.task = g_array_index(sums->tasks, uint32_t, owner);
                group.counts = &sums->table[row + owner];
                if (group.counts->samples)
                    visit(&group, data);
            }
        }
    }
}
