#include "daemon/tracking/scanner.h"

#include "kernel-interface/processes/procfs.h"
#include "lib/base/units.h"

#define ASK_AGAIN_NS (10 * NS_PER_SECOND)

struct Scanner {
    const Config *config;
    Workers *workers;
    const Processes *processes;
    EventOrder *order;

    unsigned n_running;  /* snapshots of a scan */
    GHashTable *scanned; /* the pids of its first round, while that runs */
    bool is_wanted;
};

Scanner *scanner_new(const Config *config, Workers *workers, const Processes *processes,
                     EventOrder *order) {
    Scanner *self = g_new(Scanner, 1);
    *self = (Scanner){.config = config, .workers = workers, .processes = processes, .order = order};
    return self;
}

void scanner_free(Scanner *self) {
    g_free(self);
}

static void on_snapshot(const JobResult *result, GBytes *bytes, void *data) {
    Scanner *self = data;
    Snapshot *snapshot = result->outcome == JOB_DONE && bytes ? snapshot_parse(bytes) : NULL;
    if (snapshot)
        event_order_add_snapshot(self->order, snapshot);
}

void scanner_ask(Scanner *self, Process *process, uint64_t time_ns) {
    bool asked_lately = process->asked_ns && time_ns < process->asked_ns + ASK_AGAIN_NS;
    if (asked_lately || !process_live_thread(process))
        return;
    process->asked_ns = time_ns;
    workers_submit(
        self->workers,
        &(Job){.type = JOB_SNAPSHOT, .pid = process->pid, .arguments = self->config->arguments},
        URGENT, on_snapshot, self);
}

static JobDone on_scanned;

static void scan_process(Scanner *self, pid_t pid) {
    self->n_running++;
    workers_submit(self->workers,
                   &(Job){.type = JOB_SNAPSHOT, .pid = pid, .arguments = self->config->arguments},
                   BACKGROUND, on_scanned, self);
}

/* A child that was forked before its parent's snapshot has inherited no mappings here. */
static void scan_newcomers(Scanner *self) {
    g_autoptr(GHashTable) scanned = g_steal_pointer(&self->scanned);
    g_autoptr(GArray) listed = procfs_list_processes();
    for (guint i = 0; i < listed->len; i++)
        if (!g_hash_table_contains(scanned, GINT_TO_POINTER(g_array_index(listed, pid_t, i))))
            scan_process(self, g_array_index(listed, pid_t, i));
}

static void on_scanned(const JobResult *result, GBytes *bytes, void *data) {
    Scanner *self = data;
    on_snapshot(result, bytes, self);
    if (self->n_running == 1 && self->scanned)
        scan_newcomers(self);
    self->n_running--;
}

/* Those that only the table has are asked for too, to learn that they have ended. */
static void scan_processes(Scanner *self) {
    self->is_wanted = false;
    g_autoptr(GArray) pids = processes_list(self->processes);
    g_autoptr(GArray) listed = self->config->follow ? NULL : procfs_list_processes();
    for (guint i = 0; listed && i < listed->len; i++)
        if (!processes_find(self->processes, g_array_index(listed, pid_t, i)))
            g_array_append_val(pids, g_array_index(listed, pid_t, i));
    self->scanned = listed && pids->len > 0 ? g_hash_table_new(NULL, NULL) : NULL;
    for (guint i = 0; i < pids->len; i++) {
        if (self->scanned)
            g_hash_table_add(self->scanned, GINT_TO_POINTER(g_array_index(pids, pid_t, i)));
        scan_process(self, g_array_index(pids, pid_t, i));
    }
}

void scanner_want_all(Scanner *self) {
    self->is_wanted = true;
}

void scanner_poll(Scanner *self) {
    if (self->is_wanted && self->n_running == 0)
        scan_processes(self);
}

bool scanner_is_running(const Scanner *self) {
    return self->n_running > 0;
}
