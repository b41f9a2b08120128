/* What the waits program and the daemon share. Both compilers read this file.
 *
 * A *look* runs the program once for each thread. It writes records into a ring of its own, each
 * behind a HelperHeader, and a wait's parts come right before it.
 *
 * A wait is *held* if the program will report its end. Until then the thread has not run, so it has
 * the same stack, and later looks write nothing about it. Any other wait counts for one look. */
#pragma once

#include "kernel-interface/bpf/helper_records.h"

#define WAIT_RING_BYTES (1 << 20)
#define WAIT_KERNEL_FRAMES_MAX 127
#define WAIT_PROCESSES_MAX 4096 /* of a recorded command, in one look */
#define WAIT_RETAKES 4096

typedef enum {
    HELPER_LOOK = 64, /* a LookRecord */
    HELPER_WAIT,      /* a WaitRecord */
    HELPER_WAIT_END,  /* a WaitRecord up to its `pid`, for a wait that was held */
} WaitRecordKind;

typedef struct {
    uint64_t time_ns;
    uint64_t interval_ns; /* the mean time until the next */
    uint32_t generation;
    uint32_t unused;
} LookRecord;

/* The kernel's struct pt_regs, as far as the number of the system call. */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
typedef struct {
    uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    uint64_t call, ip, cs, flags, sp;
} SavedRegisters;

#define SAVED_ARGUMENT(saved, n) \
    ((n) == 0 ? (saved)->di : (n) == 1 ? (saved)->si : (n) == 2 ? (saved)->dx : (saved)->r10)
#define SAVED_IS_64_BIT(saved) ((uint16_t)(saved)->cs != 0x23)
#define SAVED_CALL_FUTEX 202
#define SAVED_CALL_RESTART 219
#else
typedef struct {
    uint64_t x[31], sp, pc, pstate, first_argument, call;
} SavedRegisters;

#define SAVED_ARGUMENT(saved, n) ((n) == 0 ? (saved)->first_argument : (saved)->x[n])
#define SAVED_IS_64_BIT(saved) (!((saved)->pstate & 0x10))
#define SAVED_CALL_FUTEX 98
#define SAVED_CALL_RESTART 128
#endif
#define SAVED_CALL(saved) ((int32_t)(saved)->call) /* negative outside a system call */

typedef enum {
    SCHEDULED_RUNNABLE,
    SCHEDULED_THROTTLED,
    SCHEDULED_INTERRUPTIBLE,
    SCHEDULED_UNINTERRUPTIBLE,
    SCHEDULED_BLOCK_IO, /* the kernel counts it as iowait */
    SCHEDULED_STOPPED,  /* or traced, or frozen */
} SchedulerState;

typedef enum {
    WAIT_IS_HELD = 1 << 0,
    WAIT_HAS_USER_SIDE = 1 << 1,
    WAIT_IS_RETAKEN = 1 << 2,
    /* Each of these is set only if the thread stayed off the CPU until that had been read. */
    WAIT_HAS_REGISTERS = 1 << 3, /* and `file_mode` and `restart` */
    WAIT_HAS_MEMORY = 1 << 4,    /* its parts, and `futex` */
} WaitRecordFlags;

typedef struct {
    uint64_t time_ns;
    int32_t tid, pid;
    uint64_t ran_ns; /* of the last look that found that it had run; or 0 */
    uint64_t cgroup;
    uint32_t weight; /* how many threads it stands for, in this look only */
    uint32_t uid;
    uint8_t state; /* SchedulerState */
    uint8_t flags;
    uint16_t file_mode; /* of the descriptor that its first argument would be; 0 if none */
    uint32_t n_kernel;
    uint32_t futex[4];   /* the words at a futex */
    uint32_t restart[3]; /* the first words of what the kernel keeps to restart a call */
    uint32_t unused;
    SavedRegisters saved;
    uint64_t kernel[WAIT_KERNEL_FRAMES_MAX]; /* return addresses; only `n_kernel` are sent */
} WaitRecord;

/* The one value of a map that the daemon has mapped. Pids are as the daemon sees them. */
typedef struct {
    /* The collector's. */
    HelperSettings settings;
    uint32_t generation; /* a change makes the next look forget all that is held */
    uint32_t budget;     /* stacks in a look */
    uint32_t collector, broker;
    uint32_t launcher;             /* if not 0, looks start at this process and list descendants */
    uint32_t command;              /* the recorded one, which may be the launcher */
    uint32_t retake[WAIT_RETAKES]; /* at tid % WAIT_RETAKES: a held wait to take again */
    uint32_t n_retakes;            /* rises after each is set */

    /* The looker's. A look may take several iterations. */
    uint64_t look, interval_ns;
    int64_t call_us; /* when the call of the program that is under way began; or 0 */

    /* The program's. */
    uint32_t n_listed;
    uint32_t listed[WAIT_PROCESSES_MAX];
} WaitControl;
