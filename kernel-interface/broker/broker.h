/* The privilege seam. The broker is a process that keeps the daemon's capabilities and serves the
 * fixed list below; everything else runs without any.
 *
 * The collector's connection may open perf events, load the in-kernel helper and start workers,
 * none of which can block. Each worker has a connection of its own to an expendable child of the
 * broker, for everything else. A process ends when its connection closes. Failures are -1 with
 * errno set. */
#pragma once

#include <limits.h>

#include "kernel-interface/bpf/helper_files.h"
#include "kernel-interface/broker/privilege.h"
#include "kernel-interface/events/events.h"
#include "kernel-interface/records/records.h"
#include "lib/base/elf_member.h"
#include "lib/base/runtime_kind.h"

#define BROKER_WORKERS_MAX 16 /* with those that are stuck in the kernel */
#define BROKER_DEADLINE_SECONDS 10

typedef struct {
    int fd;
    pid_t pid;
} Broker;

typedef struct {
    Account account;
    int kept_fd; /* the one descriptor of the daemon's that workers inherit */
    /* Runs in a new process with no privilege, which ends when it returns. */
    void (*run)(int channel, const Broker *broker, int kept_fd);
    RuntimeSet runtimes; /* no other process's memory is opened for a worker */
} WorkerRecipe;

/* Call it while there is one thread, and before privilege_drop(). */
bool broker_start(Broker *broker, const WorkerRecipe *recipe, GError **error);
void broker_stop(Broker *broker);

/* For the collector. */

typedef enum {
    PERF_USER_ONLY = 1 << 0,
    PERF_CGROUPS = 1 << 1,
    PERF_NAMESPACES = 1 << 2,
    PERF_COUNT_LOST = 1 << 3,
    /* The in-kernel helper, which must be loaded, runs at each sample and takes the stack. */
    PERF_HELPER = 1 << 4,
} PerfFlags;

/* Events that count and take no samples. */
typedef enum {
    COUNT_NONE,
    COUNT_FIRST_THREAD, /* see task_counts.h for these two */
    COUNT_ALL_THREADS,
    COUNT_ONLY, /* see counted.h */
} PerfCounting;

typedef struct {
    char name[EVENT_NAME_MAX + 1]; /* empty for the event that carries task records */
    uint8_t
        is_helper_output; /* with no name: the event that carries the helper's records instead */
    uint32_t variant;     /* among the name's codes */
    uint32_t precise;
    uint32_t flags;
    int32_t cpu;
    pid_t follow; /* enabled by this process's next exec, and inherited; or 0 for every process */
    uint64_t period;
    /* If not 0, the kernel keeps changing the period to get this rate, and samples carry theirs. */
    uint32_t rate_hz;
    PerfCounting counting;
    StackMode stacks;
    uint16_t stack_bytes; /* of each snapshot */
    /* If not 0, a broker with CAP_IPC_LOCK maps a ring of this size and keeps it until the next
     * request. The caller can then map it too, whatever its own limit on locked memory. */
    uint32_t ring_bytes;
} PerfRequest;

/* The event starts disabled. A ring that may not be mapped gives ENOMEM. */
int broker_open_perf(const Broker *broker, const PerfRequest *request);
/* Likewise if `leader` is -1. Otherwise the event joins that one's group: it starts enabled, and
 * runs just when the leader does. A group that the CPU's counters cannot hold gives EINVAL. */
int broker_open_perf_in_group(const Broker *broker, const PerfRequest *request, int leader);

/* One of the in-kernel helper's maps or iterators. The first request for an object loads it, which
 * takes a fraction of a second. It then stays until the daemon ends, and so does a refusal. */
int broker_open_helper(const Broker *broker, HelperFile file, HelperRefusal *refusal);

/* The channel to a new worker. `pids` are those of the worker and of its child of the broker. */
int broker_start_worker(const Broker *broker, pid_t pids[2]);

/* For workers. */

int broker_open_kallsyms(const Broker *broker);
int broker_open_modules(const Broker *broker);

typedef struct {
    uint64_t address, size;
    uint64_t loaded_ns; /* since boot */
    uint8_t tag[8];     /* a hash of the program's instructions */
    char name[16];
    uint32_t function; /* 0 for the program's main one */
} BpfFunction;

/* A file of BpfFunction, one for each that is compiled and loaded. */
int broker_open_bpf_functions(const Broker *broker);

typedef struct {
    uint64_t mount_namespace;
    char program[PATH_MAX];
} ProcessFacts;

/* The thread's /proc/TID/maps. */
int broker_open_maps(const Broker *broker, pid_t tid, ProcessFacts *facts);

/* What a batch system or an MPI launcher put in a process's environment; empty if nothing. */
typedef struct {
    char job[128], rank[16];
} JobRank;

typedef struct {
    JobRank variables;
    char program[PATH_MAX]; /* read after it, so that an exec meanwhile shows */
} JobRankFacts;

bool broker_read_job_rank(const Broker *broker, pid_t tid, JobRankFacts *facts);

typedef struct {
    pid_t tid;  /* a live thread that has the mapping, or 0 */
    pid_t peer; /* a live thread in `mount_namespace`, or 0 */
    uint64_t mount_namespace;
    uint64_t namespace_ns; /* the peer's namespace has had that number since then */
    uint64_t peer_exec_ns; /* its fork or last exec */
    uint64_t start, end, device, inode;
    uint64_t archive_offset; /* the mapping's offset, if the code is of an ELF file inside; or 0 */
    bool mount_is_new;       /* to the caller, so that every proof of its age is wanted */
    char path[PATH_MAX];
} MappedFile;

#define MOUNT_TIME_UNKNOWN UINT64_MAX

/* Of the mount on which a file was found. */
typedef struct {
    uint64_t device;     /* as stat gives it */
    uint64_t id;         /* never reused; 0 if the device is the mapping's, or before Linux 6.8 */
    uint64_t since_ns;   /* it was mounted no later than this */
    bool in_own_table;   /* the daemon's mount namespace has its file system */
    bool has_subvolumes; /* its inode numbers repeat under one device */
} MountFacts;

typedef struct {
    bool by_path; /* not through the process that has it mapped */
    MountFacts mount;
    ElfMember member; /* zeros unless it is an archive */
} FileOrigin;

/* /tmp/perf-NUMBER.map as a thread sees it, or the daemon if `tid` is 0, if it is a regular file
 * with no other name; EMEDIUMTYPE if it is something else. */
int broker_open_jit_map(const Broker *broker, pid_t tid, pid_t number);
/* The file of a mapping, if it has that inode and starts as a jitdump file does. */
int broker_open_jitdump(const Broker *broker, const MappedFile *file);
/* The thread's /proc/TID/mem, for reading, if it has mapped the file of a runtime that is in the
 * recipe and is read that way. */
int broker_open_memory(const Broker *broker, pid_t tid);

typedef enum {
    CONTAINER_LOG_FOLDER, /* Kubernetes' */
    CONTAINER_DOCKER_STATE,
    CONTAINER_PODMAN_LIST,
    CONTAINER_PODMAN_VOLATILE_LIST, /* of those that are removed when they end */
    N_CONTAINER_FILES,
} ContainerFile;

#define CONTAINER_ID_LENGTH 64

typedef struct {
    uint32_t file;
    char id[CONTAINER_ID_LENGTH + 1];
    uid_t owner; /* if it is not root, Podman's lists are that user's own, under `home` */
    char home[1024];
} ContainerRequest;

int broker_open_container_file(const Broker *broker, const ContainerRequest *request);

/* The file of a mapping, if it is a regular ELF file with that inode; ENOEXEC if it is no ELF file.
 * With `archive_offset`, it must hold an ELF file whose code is there, and itself be an ELF file, a
 * zip archive, or readable by all. */
int broker_open_mapped_file(const Broker *broker, const MappedFile *file, FileOrigin *origin);
