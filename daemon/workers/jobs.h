/* What the collector asks of workers: everything that reads another's file, or that can block. */
#pragma once

#include "daemon/commands/command_line.h"
#include "kernel-interface/broker/broker.h"
#include "lib/base/image.h"
#include "lib/base/runtime_kind.h"
#include "lib/format/manifest.h"
#include "lib/jit/jitdump.h"
#include "lib/unwind/cfi.h"

#define JOB_ADDRESSES_MAX 4096
#define JOB_PLACES_MAX 1024
#define LOCK_FUNCTIONS_MAX 64 /* in one image */
#define RUNTIME_QUESTION_BYTES_MAX 49152
#define KERNEL_GRANULE 64 /* bytes; no two modules or BPF programs share one */

typedef enum {
    JOB_SNAPSHOT,    /* gives the bytes of a Snapshot */
    JOB_IDENTIFY,    /* a mapped file, and saves its index */
    JOB_KEEP,        /* copies a mapped file into the store */
    JOB_KERNEL,      /* the kernel and the vDSO; gives the idle loop's IdleFunctions */
    JOB_KERNEL_CODE, /* gives a KernelRegion for each module and BPF function */
    JOB_RULES,       /* gives a RuleAnswer for each place */
    JOB_JIT_MAP,     /* gives packed JitEntries */
    JOB_RUNTIME,     /* gives the answer of a runtime's reader */
    JOB_NAME_USER,
    JOB_NAME_CONTAINER,
    JOB_READ_RANK, /* the job, rank and user of a thread, if it still runs that program; gives its
                      command */
    JOB_RESTORE,   /* saves the index and unwind data of a mapped file again, under its known id */
    JOB_PROBE_STORE, /* ends once the store's disk has taken a write; has no deadline */
    JOB_MOVE_STORE,  /* comes with the store's new folder, and has no reply */
    JOB_LOOK,        /* comes with the waits program, and makes the worker the looker for good */
    JOB_LOCKS, /* gives an AddressRange of offsets for each of an image's functions that take a lock
                */
} JobType;

/* On one mount, equal stamps mean the same file, unchanged. */
typedef struct {
    uint64_t device, inode, size;
    int64_t modified_ns, changed_ns;
} FileStamp;

typedef struct {
    FileStamp stamp;
    ImageId id;
    uint64_t base;        /* as in MappedCode */
    uint64_t image_bytes; /* the file's size, or that of the ELF file inside it */
    uint64_t code_end;    /* the offset at which its last executable segment ends */
    RuntimeKind runtime;
    bool has_dwarf;
    bool is_fresh; /* a shared mapping may still write to it without moving its stamp */
    bool unsaved;  /* the disk did not take its index or its unwind data */
} FileIdentity;

typedef struct {
    uint64_t start, end;
} AddressRange;

/* A function of the kernel's in which a CPU is idle. */
typedef struct {
    AddressRange range;
    uint64_t by_caller; /* not 0 if it is idle only when its caller is */
} IdleFunction;

typedef struct {
    uint64_t start, end; /* both 0 if addresses are hidden from us */
    ImageId id, vdso_id;
    AddressRange savers[2]; /* x86-64's functions that save the registers of an exception */
    bool has_vdso;
    bool unsaved; /* the disk was too full for an index */
} KernelIdentity;

typedef struct {
    uint64_t start, end;
    uint64_t signature; /* differs if something else is loaded there */
    uint64_t since_ns;  /* it has been there since then; a worker gives 0 for a module */
    bool indexed;       /* only those with samples are; `end` is then exact, and `id` set */
    ImageId id;
    char path[72];
} KernelRegion;

typedef struct {
    ImageId image;
    uint64_t offset;
} CodePlace;

typedef struct {
    uint64_t end; /* of the offsets that the rule holds for; 0 if the image has used up its time */
    CfiRule rule;
} RuleAnswer;

typedef enum {
    JIT_PERF_MAP,
    JIT_DUMP,
} JitKind;

/* Which perf map is a process's, and how far it has been read. All zeros at first. */
typedef struct {
    pid_t number;
    uid_t owner;
    uint64_t inode, offset;
    uint64_t tail_hash; /* of the bytes before the offset, to notice a file that was written anew */
    JitdumpPlace dump;
} JitMapPlace;

typedef struct {
    RuntimeKind kind;
    pid_t pid;
    uint64_t serial; /* stands for the process, until its next exec */
    bool needs_file, needs_memory;
    MappedFile file; /* only its `tid`, unless it is needed */
    uint64_t offset; /* of that mapping */
    uint32_t size;
    _Alignas(max_align_t) uint8_t question[RUNTIME_QUESTION_BYTES_MAX];
} RuntimeJob;

typedef struct {
    JobType type;
    union {
        ImageId image;
        struct {
            pid_t pid;
            KeptArguments arguments;
            bool mappings_only;
        };
        struct {
            pid_t tid;
            bool wants_command, wants_user;
            KeptArguments arguments;
            char program[PATH_MAX];
        } rank;
        struct {
            uid_t uid; /* the user, or a container's owner */
            char container[CONTAINER_ID_LENGTH + 1];
        } names;
        struct {
            MappedFile mapped;
            FileIdentity known; /* what it was when last seen; or zeros */
            uint64_t quota_bytes;
            int64_t mapped_wall_ns; /* for JOB_RESTORE */
            bool unwind_data;       /* is wanted too */
            bool only_compare;      /* gives `known` if the content is unmodified, and else zeros */
        } file;
        struct {
            uint32_t n_places;
            CodePlace places[JOB_PLACES_MAX];
        } rules;
        struct {
            pid_t pid, tid, peer;  /* as in MappedFile */
            bool shares_our_files; /* so that the daemon itself can be the peer */
            uint64_t since_ns;     /* an older map is an earlier process's */
            uint64_t mount_namespace;
            JitMapPlace place;
            JitKind kind;
            MappedFile file; /* the jitdump file */
        } jit;
        struct {
            ImageId kernel_id;
            uint32_t n_granules;                  /* past the cap, every region is indexed */
            uint64_t granules[JOB_ADDRESSES_MAX]; /* sampled addresses, rounded down; sorted */
        } code;
        RuntimeJob runtime;
    };
} Job;

/* Only that many bytes of a job are kept and sent. */
size_t job_size(const Job *job);
unsigned job_deadline_seconds(const Job *job);

typedef enum {
    JOB_DONE,
    JOB_FAILED,  /* it may work another time */
    JOB_REFUSED, /* it will not: no ELF file, or none that may be copied */
} JobOutcome;

typedef struct {
    JobOutcome outcome;
    char problem[256]; /* for the log; empty unless an administrator can fix it */
    union {
        struct {
            FileIdentity identity;
            uint64_t checked_ns; /* from before it was opened */
            uint64_t opened_ns;  /* from while it was open */
            FileOrigin origin;
            int watch;          /* as in watches.h */
            bool shows_changes; /* that watch does */
            bool by_stamp;      /* the identity is `known`, and the file was not read */
            bool is_new;        /* to the store, which may have had it and collected it */
        } file;
        KernelIdentity kernel;
        struct {
            uint64_t uevents_before, uevents_after; /* their count, around the list of modules */
        } code;
        struct {
            JobRank variables;
            User user;
            uint64_t command_ns; /* from after the command was read */
        } rank;
        struct {
            char name[256], pod[320];
        } names;
        struct {
            JitMapPlace place;
            uint64_t modified_ns, n_read;
            bool more;
            char flaw[96]; /* why it is refused */
        } jit;
    };
} JobResult;

/* Only the bytes that a job gives are sent. If they do not fit, they come as a file in memory. */
typedef struct {
    JobResult result;
    char bytes[32 * 1024];
} JobReply;

/* A worker's main function, for WorkerRecipe. */
void worker_run(int channel, const Broker *broker, int store_fd);
