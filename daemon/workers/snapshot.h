/* One process as /proc shows it: for those that ran before sampling began, or while records were
 * lost. Reading it can block, so a worker does that and sends the bytes. */
#pragma once

#include "daemon/commands/command_line.h"
#include "kernel-interface/broker/broker.h"
#include "kernel-interface/processes/procfs.h"
#include "lib/base/units.h"

#define TASK_NAME_SIZE 32
#define MAPPINGS_PER_PROCESS_MAX 16384
/* Each mapping of a file counts the whole of its path, though equal paths are held once. */
#define PATH_BYTES_PER_PROCESS_MAX (2 * MIB)

typedef struct {
    pid_t tid;
    char name[TASK_NAME_SIZE];
} SnapshotThread;

typedef struct {
    uint64_t time_ns;    /* from before anything was read */
    uint64_t command_ns; /* from after the command was read */
    uint64_t born_ns, mount_namespace;
    pid_t pid, parent;
    bool kernel_thread;
    char name[TASK_NAME_SIZE];
    uint32_t n_threads; /* the live ones; 0 if the process has ended */
    uint32_t n_mappings;
} SnapshotHeader;

typedef struct {
    SnapshotHeader header;
    const char *program; /* NULL if unknown */
    const char *command; /* likewise */
    GArray *threads;     /* SnapshotThread */
    GArray *mappings;    /* TaskRecord */
    GBytes *bytes;
} Snapshot;

/* As command_line_keep() gives it, from /proc. */
char *snapshot_read_command(pid_t tid, const char *program, KeptArguments kept);

GString *snapshot_take(const Broker *broker, pid_t pid, KeptArguments kept);
/* Only the header's time and the mappings, as that thread has them. */
GString *snapshot_take_mappings(const Broker *broker, pid_t tid);

Snapshot *snapshot_parse(GBytes *bytes); /* NULL if they are malformed */
void snapshot_free(Snapshot *snapshot);
