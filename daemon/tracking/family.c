#include "daemon/tracking/family.h"

#include <unistd.h>

#define CHECKED_MAX 65536
#define GENERATIONS_MAX 64

struct Family {
    Processes *processes;
    pid_t first;
    pid_t reaper; /* who adopts the family's orphans; or -1 */
    uint64_t first_born_ns;
    bool begun;
    GHashTable *checked; /* the pids that were seen since the last loss; NULL before any */
};

Family *family_new(Processes *processes, pid_t first) {
    Family *self = g_new(Family, 1);
    ThreadFacts facts = {0};
    bool is_sibling = procfs_read_thread(first, first, &facts) && facts.parent == getppid();
    *self = (Family){.processes = processes,
                     .first = first,
                     .reaper = is_sibling ? facts.parent : -1,
                     .first_born_ns = facts.born_ns};
    return self;
}

void family_free(Family *self) {
    if (self)
        g_clear_pointer(&self->checked, g_hash_table_unref);
    g_free(self);
}

/* The exec may be among what was lost. Until then the process only waits. */
void family_doubt(Family *self) {
    if (!self->begun)
        processes_thread(self->processes, self->first, self->first);
    self->begun = true;
    g_clear_pointer(&self->checked, g_hash_table_unref);
    self->checked = g_hash_table_new(NULL, NULL);
}

/* Returns whether it had not been. */
static bool mark_checked(Family *self, pid_t pid) {
    if (!self->checked)
        return false;
    if (g_hash_table_size(self->checked) >= CHECKED_MAX)
        g_hash_table_remove_all(self->checked);
    return g_hash_table_add(self->checked, GINT_TO_POINTER(pid));
}

static void drop_if_replaced(Family *self, pid_t pid, uint64_t born_ns) {
    const Process *process = processes_find(self->processes, pid);
    if (process && process_was_replaced(process, born_ns))
        processes_forget(self->processes, pid);
}

/* `everprof record` has the command, this collector, and the orphans that it adopts. */
static bool is_orphan(const Family *self, pid_t pid, const ThreadFacts *facts) {
    return facts->parent == self->reaper && pid != getpid() &&
           facts->born_ns >= self->first_born_ns;
}

static bool has(Family *self, pid_t pid, int generations) {
    ThreadFacts facts;
    if (pid > 0 && generations > 0 && mark_checked(self, pid) &&
        procfs_read_thread(pid, pid, &facts)) {
        drop_if_replaced(self, pid, facts.born_ns);
        if (!processes_find(self->processes, pid) &&
            (is_orphan(self, pid, &facts) || has(self, facts.parent, generations - 1)))
            processes_thread(self->processes, pid, pid);
    }
    return processes_find(self->processes, pid) != NULL;
}

bool family_has(Family *self, pid_t pid) {
    return has(self, pid, GENERATIONS_MAX);
}

bool family_admits_record(Family *self, const TaskRecord *record) {
    if (!self->begun)
        return self->begun = record->type == TASK_EXEC && record->pid == self->first;
    if (record->type != TASK_FORK || record->pid != record->tid)
        return family_has(self, record->pid);
    bool joins = family_has(self, record->parent.pid);
    if (joins) {
        mark_checked(self, record->pid);
        return true;
    }
    processes_forget(self->processes, record->pid); /* a member that had the number */
    /* The parent may be a member whose own fork was lost, and which has ended since. */
    if (self->checked)
        g_hash_table_remove(self->checked, GINT_TO_POINTER(record->pid));
    return false;
}

bool family_admits_snapshot(Family *self, const Snapshot *snapshot) {
    drop_if_replaced(self, snapshot->header.pid, snapshot->header.born_ns);
    return processes_find(self->processes, snapshot->header.pid) != NULL;
}
