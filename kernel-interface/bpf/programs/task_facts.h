/* What the waits program reads of a task that is not the current one. It holds no lock, so the task
 * may start to run at any moment; task_has_stayed() shows that it has not. */
#pragma once

#include "kernel-interface/bpf/programs/thread.h"
#include "kernel-interface/bpf/wait_records.h"

/* libbpf ignores a name from ___ on. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head___waits {
    struct list_head___waits *next;
};

struct cfs_rq___waits {
    int throttle_count;
};

struct sched_entity___waits {
    struct cfs_rq___waits *cfs_rq;
};

struct sched_info___waits {
    unsigned long long last_arrival, last_queued;
};

struct thread_info___waits {
    uint32_t cpu;
};

struct kernfs_node___waits {
    uint64_t id;
};

struct cgroup___waits {
    struct kernfs_node___waits *kn;
};

struct css_set___waits {
    struct cgroup___waits *dfl_cgrp;
};

struct cred___waits {
    struct {
        uint32_t val;
    } uid;
};

struct inode___waits {
    uint16_t i_mode;
};

struct file___waits {
    struct inode___waits *f_inode;
};

struct fdtable___waits {
    unsigned int max_fds;
    struct file___waits **fd;
};

struct files_struct___waits {
    struct fdtable___waits *fdt;
};

struct rw_semaphore___waits {
    struct {
        int64_t counter;
    } count;
};

struct mm_struct___waits {
    struct rw_semaphore___waits mmap_lock;
};

struct restart_block___waits {
    struct {
        uint32_t *uaddr;
    } futex;
};

struct task_struct___waits {
    struct thread_info___waits thread_info;
    unsigned int __state, flags; // NOLINT(bugprone-reserved-identifier,cert-*)
    int on_cpu, exit_state;
    unsigned in_iowait : 1, frozen : 1;
    struct sched_entity___waits se;
    struct sched_info___waits sched_info;
    unsigned long nvcsw, nivcsw, maj_flt;
    uint64_t start_time;
    struct mm_struct___waits *mm;
    struct task_struct *real_parent;
    struct list_head___waits children, sibling;
    struct restart_block___waits restart_block;
    const struct cred___waits *real_cred;
    struct files_struct___waits *files;
    struct css_set___waits *cgroups;
};

#pragma clang attribute pop

/* libbpf would look for a typedef by its own name. */
#define TaskFacts struct task_struct___waits

enum {
    TASK_INTERRUPTIBLE = 0x1,
    TASK_UNINTERRUPTIBLE = 0x2,
    TASK_STOPPED_OR_TRACED = 0xc,
    TASK_PARKED = 0x40,
    TASK_DEAD = 0x80,
    TASK_WAKING = 0x200,
    TASK_NOLOAD = 0x400,
    TASK_NEW = 0x800,
    TASK_FROZEN = 0x8000,

    PF_EXITING = 0x4,
    PF_IO_WORKER = 0x10,
    PF_KTHREAD = 0x200000,

    RWSEM_WRITER_OR_WAITERS = 0x3,
};

/* The field's size differs between kernels. */
static __always_inline bool task_is_on_cpu(TaskFacts *task) {
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): libbpf's macro covers every size
    return BPF_CORE_READ_BITFIELD(task, on_cpu) != 0;
}

static __always_inline uint64_t task_switches(const TaskFacts *task) {
    return *(const volatile unsigned long *)&task->nvcsw +
           *(const volatile unsigned long *)&task->nivcsw;
}

/* A number that changes when the task is moved, in any hierarchy. */
static __always_inline uint64_t task_cgroups(const TaskFacts *task) {
    return (uint64_t)BPF_CORE_READ(task, cgroups) ^ task->cgroups->dfl_cgrp->kn->id;
}

/* Keeps the CPU from moving reads across it. `word` is any in a map's value. */
static __always_inline void order_reads(uint64_t *word) {
    __sync_lock_test_and_set(word, 0);
}

/* Whether it has been off the CPU since it was seen there with that count. The scheduler counts a
 * switch before it clears `on_cpu`, so a run shows in one of the two. */
static __always_inline bool task_has_stayed(TaskFacts *task, uint64_t switches, uint64_t *word) {
    order_reads(word);
    bool is_on_cpu = task_is_on_cpu(task);
    order_reads(word);
    return !is_on_cpu && task_switches(task) == switches;
}

static __always_inline bool task_is_throttled(const TaskFacts *task) {
    return bpf_core_field_exists(((struct cfs_rq___waits *)0)->throttle_count) &&
           BPF_CORE_READ(task, se.cfs_rq, throttle_count) > 0;
}

/* `state` is the task's, read once. */
static __always_inline SchedulerState task_scheduler_state(TaskFacts *task, uint32_t state) {
    if (state == 0 || state == TASK_WAKING)
        return task_is_throttled(task) ? SCHEDULED_THROTTLED : SCHEDULED_RUNNABLE;
    if ((state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN)) ||
        BPF_CORE_READ_BITFIELD_PROBED(task, frozen))
        return SCHEDULED_STOPPED;
    if (BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait))
        return SCHEDULED_BLOCK_IO;
    return state & TASK_UNINTERRUPTIBLE ? SCHEDULED_UNINTERRUPTIBLE : SCHEDULED_INTERRUPTIBLE;
}

/* Whether it is one of the kernel's threads, and sleeps as those do that have no work. */
static __always_inline bool task_is_idle(const TaskFacts *task, uint32_t state) {
    return (task->flags & (PF_KTHREAD | PF_IO_WORKER)) &&
           (state & (TASK_INTERRUPTIBLE | TASK_NOLOAD | TASK_PARKED));
}

/* Whether a read of its memory would have to wait for a change of its mappings. */
static __always_inline bool task_mappings_are_locked(const TaskFacts *task) {
    return bpf_core_field_exists(((struct rw_semaphore___waits *)0)->count) &&
           (BPF_CORE_READ(task, mm, mmap_lock.count.counter) & RWSEM_WRITER_OR_WAITERS);
}

/* The number of a task that is in the current one's pid namespace, or else an ancestor of such a
 * task, for which it may be 0. `task` need not be a pointer that the verifier knows. */
static __always_inline uint32_t task_own_number(const struct task_struct *task) {
    uint32_t level = bpf_get_current_task_btf()->thread_pid->level;
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const struct upid *number =
        (const void *)((const char *)pid + bpf_core_field_offset(pid->numbers) +
                       (uint64_t)level * bpf_core_type_size(struct upid));
    return BPF_CORE_READ(pid, level) >= level ? BPF_CORE_READ(number, nr) : 0;
}

static __always_inline uint16_t task_file_mode(const TaskFacts *task, uint32_t fd) {
    const struct fdtable___waits *table = BPF_CORE_READ(task, files, fdt);
    const struct file___waits *file = NULL;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
    return BPF_CORE_READ(file, f_inode, i_mode);
}
