/* The machine's processes, and how /proc shows them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Strings are interned, and last for ever. */
typedef struct {
    uint64_t start, size, device, inode;
    const char *path; /* NULL for anonymous memory */
} Region;

typedef struct {
    pid_t pid, parent;
    uint64_t born_ns; /* since boot, with time suspended */
    const char *program, *cgroup;
    uint64_t cgroup_id;
    GArray *regions;     /* Region */
    GHashTable *threads; /* from the tid of each that /proc shows, to its name */
    bool leader_exited;
} Process;

/* Whether the perf_event controller is on cgroup v1, beside a v2 hierarchy. */
void procfs_mount_cgroups(bool hybrid);
bool procfs_is_hybrid(void);
const char *procfs_cgroup_root(void);

/* Replaces what is shown under the pid; `process` is NULL for one that has gone. */
void procfs_show(pid_t pid, const Process *process);
