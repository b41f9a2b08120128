/* A task's place among the pid namespaces, as seen from the daemon's. */
#pragma once

#include "kernel-interface/bpf/helper_records.h"
#include "kernel-interface/bpf/programs/kernel_types.h"

#define PID_NAMESPACE_LEVELS_MAX 32

/* The task's number in a pid namespace, or 0 if it is outside. */
static __always_inline uint32_t task_number(struct task_struct *task, uint32_t pid_namespace) {
    if (pid_namespace == INITIAL_PID_NAMESPACE)
        return task->pid;
    struct pid *pid = task->thread_pid;
    uint32_t deepest = pid->level;
    const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);
    for (uint32_t level = 1; level <= PID_NAMESPACE_LEVELS_MAX && level <= deepest; level++) {
        const struct upid *number =
            (const void *)(numbers + level * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline bool task_is_contained(struct task_struct *task, uint32_t pid_namespace) {
    /* Read so, it is a plain number to the verifier, which then allows the sum below. */
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);
    uint64_t level = BPF_CORE_READ(pid, level);
    const struct upid *own = (const void *)(numbers + level * bpf_core_type_size(struct upid));
    return BPF_CORE_READ(own, ns, ns.inum) != pid_namespace;
}
