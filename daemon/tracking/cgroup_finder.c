#include "daemon/tracking/cgroup_finder.h"

#include "kernel-interface/kernel.h"
#include "kernel-interface/processes/cgroup_moves.h"
#include "kernel-interface/processes/cgroups.h"
#include "lib/base/units.h"

#define SCAN_INTERVAL_NS (10 * NS_PER_SECOND)
#define ASKED_ANCESTORS_MAX 16

struct CgroupFinder {
    const Processes *processes;
    bool by_id;
    CgroupNames *names;
    uint64_t scanned_ns;
    CgroupMoves *moves;
};

CgroupFinder *cgroup_finder_new(const Processes *processes) {
    CgroupFinder *self = g_new(CgroupFinder, 1);
    *self = (CgroupFinder){
        .processes = processes, .names = cgroup_names_new(), .moves = cgroup_moves_new()};
    return self;
}

void cgroup_finder_free(CgroupFinder *self) {
    cgroup_names_free(self->names);
    cgroup_moves_free(self->moves);
    g_free(self);
}

uint64_t cgroup_finder_poll(CgroupFinder *self, bool by_id) {
    self->by_id = by_id;
    return by_id ? 0 : cgroup_moves_quiet_since(self->moves);
}

void cgroup_finder_add(CgroupFinder *self, const TaskRecord *created) {
    cgroup_names_add(self->names, created->cgroup, created->text);
}

void cgroup_finder_doubt(CgroupFinder *self) {
    self->scanned_ns = 0;
}

static char *find_by_id(CgroupFinder *self, const Thread *thread, const Sample *sample) {
    char *path = cgroup_names_find(self->names, sample->cgroup);
    if (!path && (!self->scanned_ns || sample->time_ns >= self->scanned_ns + SCAN_INTERVAL_NS)) {
        self->scanned_ns = sample->time_ns;
        cgroup_names_scan(self->names);
        path = cgroup_names_find(self->names, sample->cgroup);
    }
    if (!path) {
        cgroup_names_learn(self->names, sample->cgroup, thread->process->pid, thread->tid);
        path = cgroup_names_find(self->names, sample->cgroup);
    }
    return path ? g_ref_string_acquire(path) : NULL;
}

/* These can start a child in another cgroup, which is no move. */
static bool is_manager(const Process *process) {
    static const char *const prefixes[] = {"systemd", "containerd", "runc", "crun", "conmon"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(process->name, prefixes[i]))
            return true;
    return process->pid == 1;
}

static char *ask_process(const Process *process) {
    pid_t tid = process_live_thread(process);
    return tid ? cgroup_of_thread(process->pid, tid) : NULL;
}

static char *ask_ancestors(CgroupFinder *self, const Process *process) {
    for (int depth = 0; depth < ASKED_ANCESTORS_MAX; depth++) {
        uint64_t born_ns = process->born_ns;
        process = processes_find(self->processes, process->parent);
        if (!process || is_manager(process) || process->born_ns > born_ns)
            break;
        g_autoptr(GRefString) path = ask_process(process);
        if (!path)
            continue;
        born_ns -= MIN(kernel_suspended_ns(), born_ns);
        return born_ns > cgroup_moves_quiet_since(self->moves) ? g_steal_pointer(&path) : NULL;
    }
    return NULL;
}

char *cgroup_finder_find(CgroupFinder *self, const Thread *thread, const Sample *sample) {
    if (self->by_id)
        return find_by_id(self, thread, sample);
    char *path = cgroup_of_thread(thread->process->pid, thread->tid);
    path = path ? path : ask_process(thread->process);
    return path ? path : ask_ancestors(self, thread->process);
}
