/* The thread that a program looks at, and the two operations that differ between programs. Code
 * that uses only this header serves in all of them.
 *
 * The verifier of Linux 6.1 checks a bpf_loop() callback once, with the values that its variables
 * have before the loop, and removes the branches that those rule out. So whatever a callback
 * changes must be in a map's value, and not on the stack. */
#pragma once

#include "kernel-interface/bpf/programs/task_ids.h"

#define PAGE_BYTES 4096 /* or a multiple */

typedef struct {
    HelperHeader header;
    uint8_t bytes[HELPER_RECORD_BYTES_MAX];
} HelperRecord;

/* Lives on the program's stack, and does not change in a loop. */
typedef struct {
    void *context; /* the program's argument */
    struct task_struct *task;
    uint32_t pid;            /* of its process, as the daemon sees it; 0 if it cannot */
    uint32_t pid_namespace;  /* the daemon's */
    uint64_t sp, pc;         /* in user mode */
    uint64_t goroutine;      /* the register in which Go keeps that */
    uint64_t thread_pointer; /* on arm64, as of the last context switch or clone */
    uint64_t stack_end;      /* 0 unless walk_runtime() has found where the stack ends */
} Thread;

/* Each program defines these two. */

/* Fails, and fills `to` with zeros, if any of the bytes cannot be read. */
static __always_inline bool read_user(const Thread *thread, void *to, uint32_t size, uint64_t from);
/* Sends the header and `size` bytes behind it, which the verifier must know to be there. Fails if
 * there is no room. */
static __always_inline bool emit(const Thread *thread, HelperHeader *header, HelperRecordKind kind,
                                 uint32_t size);

/* The daemon gets notes in the order of one CPU's ring, each before the sample that emitted it. It
 * may get another CPU's later samples first. */
static __always_inline bool emit_note(const Thread *thread, HelperHeader *header, uint32_t size) {
    return emit(thread, header, HELPER_NOTE, size);
}

/* Fills all but `context`. False if the task has no user side. */
static __always_inline bool thread_fill(Thread *thread, struct task_struct *task,
                                        const HelperSettings *settings) {
    if (!task->mm)
        return false;
    const struct pt_regs *registers = (const void *)bpf_task_pt_regs(task);
    thread->task = task;
    thread->stack_end = 0;
    thread->pid = task_number(task->group_leader, settings->pid_namespace);
    thread->pid_namespace = settings->pid_namespace;
    thread->sp = registers->sp;
#ifdef __TARGET_ARCH_x86
    thread->pc = registers->ip;
    thread->goroutine = registers->r14;
    thread->thread_pointer = task->thread.fsbase;
#else
    thread->pc = registers->pc;
    thread->goroutine = registers->regs[28];
    thread->thread_pointer = task->thread.uw.tp_value;
#endif
    return thread->pc != 0 && thread->sp >= PAGE_BYTES;
}
