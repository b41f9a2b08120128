/* What /proc says about processes. */
#pragma once

#include <glib.h>

#include "kernel-interface/records/records.h"

/* Both are arrays of pid_t; empty if there is nothing to list. */
GArray *procfs_list_processes(void);
GArray *procfs_list_threads(pid_t pid);

typedef struct {
    char name[64];
    pid_t parent;
    bool exited, kernel_thread;
    uint64_t born_ns; /* since boot, to a tick */
} ThreadFacts;

bool procfs_read_thread(pid_t pid, pid_t tid, ThreadFacts *facts);

/* A process's arguments, each ended by a NUL, or the title that it has written over them. Returns
 * how many bytes were read. That can wait as reading its mappings can. */
size_t procfs_read_arguments(pid_t tid, char *bytes, size_t size);

uint64_t procfs_read_cpu_time_ns(pid_t pid, pid_t tid); /* 0 if it is not known */

typedef struct {
    uint64_t children_cpu_ns; /* of those that it has reaped */
    uint64_t resident_bytes;
} ProcessCost;

ProcessCost procfs_read_cost(pid_t pid); /* zeros if it has gone */
/* How much of this process's resident memory is perf rings, which differs between kernels. */
uint64_t procfs_resident_ring_bytes(void);

/* Passes each executable mapping of a maps file, which it takes, as a TASK_MAP with no task or
 * time. Reading can wait for as long as the process waits for a file. */
void procfs_read_maps(int fd, void (*handle)(const TaskRecord *record, void *data), void *data);

/* Cuts the " (deleted)" that the kernel puts after the path of a file that has gone. */
void procfs_trim_deleted(char *path);

/* The thread's real ids. `groups` is an array of gid_t, which gains the primary group too. */
bool procfs_read_user(pid_t tid, uid_t *uid, GArray *groups);
/* Its real uid, and whether it is in a pid namespace below ours. */
bool procfs_read_runner(pid_t tid, uid_t *uid, bool *is_contained);
/* Who owns the files that the thread makes, and its process's id in its own pid namespace. */
bool procfs_read_own_view(pid_t tid, uid_t *file_uid, pid_t *pid);
