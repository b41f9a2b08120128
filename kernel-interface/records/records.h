/* The kernel's records, decoded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct perf_event_header;

typedef enum {
    MODE_USER,
    MODE_KERNEL,
    MODE_GUEST, /* a virtual machine's code, or a hypervisor's */
} SampleMode;

/* With either kind of stacks, the kernel follows frame pointers and gives the user registers and
 * the top of the stack. They differ in how much of that. */
typedef enum {
    STACKS_NONE,
    STACKS_FRAME_POINTERS, /* SHORT_SNAPSHOT_BYTES, for the frames that have no record */
    STACKS_UNWIND,
} StackMode;

#define SHORT_SNAPSHOT_BYTES 512

typedef struct {
    const uint8_t *bytes;
    uint64_t start, size; /* the addresses that they were at */
} StackPiece;

/* It is all valid only while the sample is being handled. Stack bytes hold others' secrets, and are
 * never written anywhere. */
typedef struct {
    /* Innermost first. Each begins where the CPU was, in that mode. */
    const uint64_t *kernel, *user;
    size_t n_kernel, n_user;
    const uint64_t *registers; /* see registers.h; NULL if it has none that we know */
    bool has_user_side;
    const uint8_t *bytes; /* from `n_below` bytes below the stack pointer up */
    size_t n_bytes, n_below;
    StackPiece outer;       /* the far end of a very deep stack; or empty */
    const uint8_t *runtime; /* what the in-kernel helper's walker wrote, aligned to 8; or NULL */
    size_t runtime_size;
} SampleStack;

/* Who runs a thread, as the in-kernel helper saw it. */
typedef struct {
    bool is_known;
    bool is_contained; /* in a pid namespace below ours */
    uint32_t uid;      /* the real one */
} Runner;

typedef struct {
    uint64_t event_id;
    uint64_t address;
    uint64_t time_ns;
    uint64_t cgroup; /* 0 where samples carry none */
    /* 0 for the idle task and those outside our pid namespace; -1 for one already reaped. */
    pid_t pid, tid;
    SampleMode mode;
    uint64_t weight; /* how many of its meter's periods it stands for */
    bool has_period; /* its event was opened with a rate */
    uint64_t period; /* if so, the events since that one's last sample */
    uint32_t meter;
    int32_t cpu;
    StackMode stacks;
    bool
        is_of_counter; /* taken in the kernel by a hardware counter, which can interrupt anywhere */
    bool is_precise;   /* its address may be from before the interrupt */
    SampleStack stack;
    Runner runner;
} Sample;

typedef enum {
    SAMPLE_RECORD_OTHER,
    SAMPLE_RECORD_SAMPLE,
    SAMPLE_RECORD_LOST,       /* `address` holds how many */
    SAMPLE_RECORD_DROPPED,    /* by the PMU, before any ring; `address` is how many */
    SAMPLE_RECORD_THROTTLE,   /* with `event_id` and `time_ns` */
    SAMPLE_RECORD_UNTHROTTLE, /* likewise */
} SampleRecordType;

/* Fills all but the weight, the meter, the CPU, `has_period` and `stacks`. The last two must say
 * what the event was opened with. */
SampleRecordType sample_decode(const struct perf_event_header *header, Sample *sample);

typedef enum {
    TASK_FORK, /* of a process or a thread */
    TASK_EXEC,
    TASK_RENAME,
    TASK_EXIT,
    TASK_MAP, /* executable memory */
    TASK_NAMESPACE,
    TASK_CGROUP, /* one was created */
    TASK_LOST,
    TASK_COMMAND, /* the in-kernel helper's, after an exec; its text may be NULL */
} TaskRecordType;

typedef struct {
    TaskRecordType type;
    uint64_t time_ns;
    pid_t pid, tid;
    const char *text; /* the new name, the mapping's path or the cgroup's; inside the record */
    union {
        struct {
            pid_t pid, tid;
        } parent;
        struct {
            uint64_t start, end, offset, device, inode;
            bool shared;
        } map;
        uint64_t mount_namespace;
        uint64_t cgroup;
        uint64_t lost;
        struct {
            Runner runner;
            bool is_partial; /* the line was too long to find its script */
        } command;
    };
} TaskRecord;

#define TASK_RECORD_MAX_BYTES 4224 /* a mapping with the longest path */

/* False for a record that is of no use, or malformed. */
bool task_record_decode(const struct perf_event_header *header, TaskRecord *record);
