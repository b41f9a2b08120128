/* The machine's processes and threads, as of the last record applied. Records and snapshots must
 * come in order of time.
 *
 * A process is trusted while every record since its exec or snapshot has arrived. After records
 * are lost, all processes are in doubt. Their mappings are kept, but each must be checked again
 * through its process. */
#pragma once

#include "daemon/tracking/address_space.h"
#include "daemon/tracking/program.h"
#include "daemon/workers/snapshot.h"

#define THREADS_MAX 262144
#define BIRTH_TICK_NS 10000000 /* how finely /proc gives the start of a process */

typedef struct {
    pid_t pid, parent;
    uint64_t born_ns;
    int64_t started_ms;  /* see processes_started_ms(); 0 until that is known */
    uint64_t changed_ns; /* its fork or last exec */
    uint64_t trusted_ns; /* its last exec or snapshot, or its parent's */
    uint64_t asked_ns;   /* when a snapshot was last asked for */
    uint64_t mount_namespace;
    uint64_t namespace_ns; /* since when that number, which gets reused, has meant it */
    char name[TASK_NAME_SIZE];
    uint32_t n_renames;
    Program *program;
    bool awaits_program;
    bool awaits_libc; /* since its exec */
    AddressSpace *space;
    uint64_t renewed_ns;   /* the end of the doubt for which its mappings were marked */
    MappedCode *generated; /* for its anonymous code; NULL while it has no code that may move */
    struct RuntimeProcess *runtimes; /* the observer's */
    GQueue threads;
    uid_t user; /* kept by fair_share.c */
    bool has_user;
} Process;

typedef struct {
    pid_t tid;
    Process *process;
    char name[TASK_NAME_SIZE];
    uint64_t born_ns;
    uint64_t exited_ns; /* 0 while it lives; it is sampled on its way out, and so kept a while */
    GList link, exit_link;

    /* The open slice's. The table clears the stamp when what describes the thread changes. */
    uint64_t slice_stamp;
    uint64_t cgroup_id;
    uint32_t n_renames; /* of its process, when it was stamped */
    uint32_t task;
} Thread;

typedef struct Processes Processes;

/* `vdso` is the code of every 64-bit process's vDSO. */
Processes *processes_new(MappedCode *vdso);
void processes_free(Processes *table);

/* Hears of the files of runtimes in processes. */
typedef struct {
    void (*mapped)(Process *process, const Mapping *mapping, void *data);
    void (*forked)(Process *process, const Process *parent, void *data);
    void (*rescanned)(Process *process, void *data); /* all its mappings have been read anew */
    void (*ended)(Process *process, void *data);     /* or it runs another program */
    void *data;
} ProcessObserver;

void processes_observe(Processes *table, const ProcessObserver *observer);

void processes_apply(Processes *table, const TaskRecord *record);
void processes_apply_snapshot(Processes *table, const Snapshot *snapshot);
/* Records from now until `until_ns` may be missing. */
void processes_doubt(Processes *table, uint64_t until_ns);
/* Forgets the threads that exited well before `now_ns`. */
void processes_expire(Processes *table, uint64_t now_ns);

/* A thread that was not known is added, in doubt. NULL past the cap. */
Thread *processes_thread(Processes *table, pid_t pid, pid_t tid);
Process *processes_find(const Processes *table, pid_t pid);
/* The process whose generated code that is; NULL once it has gone or run another program. */
Process *processes_find_by_code(const Processes *table, const MappedCode *generated);
/* That thread, or else another of the process; NULL if the process is not known. */
Thread *processes_find_thread(const Processes *table, pid_t pid, pid_t tid);
/* Gives its Program, and theirs, the parents that /proc showed. */
void processes_link_ancestors(const Processes *table, Process *process);
/* When the program that it runs was started, on the wall clock. Where no exec was seen, it is taken
 * for a fork of a parent that runs the same program, which errs toward the earlier time. */
int64_t processes_started_ms(const Processes *table, Process *process);
/* If it was another user before, it gets a new Program, so earlier samples keep theirs. */
void process_set_runner(Process *process, Runner runner);
void processes_forget(Processes *table, pid_t pid);
GArray *processes_list(const Processes *table); /* of pid_t */

/* What has a cap over all processes; see fair_share.h. */
typedef enum {
    HOLDING_MAPPINGS,
    HOLDING_PATH_BYTES,
    HOLDING_THREADS,
    N_HOLDINGS,
} Holding;

size_t processes_holding(const Processes *table, Holding holding);
size_t process_holding(const Process *process, Holding holding);
/* Leaves the process overflowed, and its program unknown if that has a long path. */
void processes_drop_mappings(Processes *table, Process *process);
/* Those that have exited go first, and then the newest. The process goes with its last. */
void processes_drop_threads(Processes *table, Process *process, size_t n);

bool processes_in_doubt(const Processes *table, const Process *process);
/* Marks the mappings of a process in doubt as such. Call it before looking in its space. */
void processes_renew(Processes *table, Process *process);
/* Valid until the table next changes. NULL if nothing is known to be mapped there. */
const Mapping *processes_mapping(Processes *table, Process *process, uint64_t address);

/* Whether the process that /proc shows with its pid, born at that time, is a later one. */
bool process_was_replaced(const Process *process, uint64_t born_ns);
pid_t process_live_thread(const Process *process); /* 0 if there is none, or for NULL */
/* The process of a thread; NULL if it is not known. */
const Process *processes_owner(const Processes *table, pid_t tid);
/* Some process that matches, or NULL. The one that was found last is tried first. */
const Process *processes_search(Processes *table,
                                bool (*matches)(const Process *process, void *data), void *data);
