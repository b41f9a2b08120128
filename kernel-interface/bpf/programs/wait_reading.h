/* Reads the registers, the stacks and the interpreter's frames of one waiting thread, and keeps
 * away from memory that has proved slow to read. */
#pragma once

#include "kernel-interface/bpf/programs/look_state.h"
#include "kernel-interface/bpf/programs/runtimes.h"

#define STALL_NS SECOND_NS
#define SHUN_NS (600 * SECOND_NS)
#define STALLS_FOR_USER 3

typedef enum {
    READ_IN_PART,
    READ_ALL,
    READ_MEMORY_NEXT,
    READ_GIVEN_UP
} Reading;

/* The kernel has no read that leaves a page on the disk. So the first that is fetched is the last.
 * This is a function of its own, to keep its variables out of the walkers' frames. */
static __noinline bool may_read(void) {
    State *state = get_state();
    return state && looker()->maj_flt == state->major_faults && !is_given_up(state);
}

static __always_inline bool read_user(const Thread *thread, void *to, uint32_t size,
                                      uint64_t from) {
    from = may_read() ? from : 0;
    long result = bpf_copy_from_user_task(to, size, (const void *)from, thread->task, 0);
    may_read(); /* notes a looker that was given up meanwhile */
    return result == 0;
}

static __always_inline bool emit(const Thread *thread, HelperHeader *header, HelperRecordKind kind,
                                 uint32_t size) {
    (void)thread;
    State *state = get_state();
    if (!state || is_given_up(state))
        return false;
    header->event_id = 0;
    header->part = state->n_parts;
    state->n_parts += kind != HELPER_NOTE;
    return send(header, kind, size);
}

static __always_inline bool is_recent(const State *state, uint64_t time_ns) {
    return time_ns != 0 && state->look_ns < time_ns + SHUN_NS;
}

/* A thread that has not run lately may have its stack in swap. Once one of a process's has, the
 * others are left there. */
static __always_inline bool shuns_memory(const State *state, const WaitRecord *wait) {
    const Trouble *trouble = &state->troubles[(uint32_t)wait->pid % TROUBLES];
    if (trouble->pid == (uint32_t)wait->pid &&
        (is_recent(state, trouble->stalled_ns) ||
         (is_recent(state, trouble->paged_in_ns) && !is_recent(state, wait->ran_ns))))
        return true;
    __auto_type user = &state->users[wait->uid % TROUBLES];
    return user->is_stuck ||
           (user->n_stalls >= STALLS_FOR_USER && is_recent(state, user->stalled_ns));
}

static __always_inline void note_trouble(State *state, const WaitRecord *wait, bool has_stalled) {
    Trouble *trouble = &state->troubles[(uint32_t)wait->pid % TROUBLES];
    *trouble = (Trouble){wait->pid, state->look_ns, has_stalled ? state->look_ns : 0};
    if (!has_stalled)
        return;
    __auto_type user = &state->users[wait->uid % TROUBLES];
    user->n_stalls = is_recent(state, user->stalled_ns) ? user->n_stalls + 1 : 1;
    user->stalled_ns = state->look_ns;
}

/* The thread was waiting when it was first seen, so it counts even if it has run since: dropping it
 * would hide short waits. It keeps only what was read before that. */
static __noinline Reading read_kernel_side(State *state, struct task_struct *task) {
    TaskFacts *facts = (TaskFacts *)task;
    WaitRecord *wait = &state->out.wait;
    wait->n_kernel = 0;
    __builtin_memset(wait->futex, 0, sizeof wait->futex);
    bpf_probe_read_kernel(&wait->saved, sizeof wait->saved, (void *)bpf_task_pt_regs(task));
    bpf_core_read(wait->restart, sizeof wait->restart, &facts->restart_block.futex.uaddr);
    wait->file_mode = task_file_mode(facts, SAVED_ARGUMENT(&wait->saved, 0));
    bool has_user_side = task->mm && !(facts->flags & (PF_KTHREAD | PF_IO_WORKER));
    wait->flags |= has_user_side ? WAIT_HAS_USER_SIDE : 0;
    if (!task_has_stayed(facts, state->switches, &state->fence))
        return READ_IN_PART;
    wait->flags |= has_user_side ? WAIT_HAS_REGISTERS : 0;

    long size = bpf_get_task_stack(task, wait->kernel, sizeof wait->kernel, 0);
    if (!task_has_stayed(facts, state->switches, &state->fence) || size < 0)
        return READ_IN_PART;
    wait->n_kernel = (uint64_t)size / sizeof(uint64_t);
    if (!has_user_side || shuns_memory(state, wait))
        return READ_ALL;
    if (task_mappings_are_locked(facts))
        return READ_IN_PART;
    state->read_ns = bpf_ktime_get_ns();
    state->is_disturbed = false;
    state->major_faults = looker()->maj_flt;
    state->n_parts = 0;
    return READ_MEMORY_NEXT;
}

static __noinline void read_futex(State *state, const Thread *thread) {
    WaitRecord *wait = &state->out.wait;
    if (SAVED_CALL(&wait->saved) == SAVED_CALL_FUTEX ||
        SAVED_CALL(&wait->saved) == SAVED_CALL_RESTART)
        read_user(thread, wait->futex, sizeof wait->futex, SAVED_ARGUMENT(&wait->saved, 0));
}

/* `walked_bytes` are in the stack's record. */
static __noinline void emit_parts(const Thread *thread, uint32_t walked_bytes) {
    State *state = get_state();
    const WaitControl *control = get_control();
    if (!state || !control)
        return;
    uint64_t size = AT_MOST(walked_bytes, HELPER_RECORD_BYTES_MAX);
    if (size > 0)
        emit(thread, &state->stack.record.header, HELPER_RUNTIME, size);
    emit_user_stack(thread, &control->settings, &state->stack);
}

static __always_inline void read_memory(State *state, const WaitControl *control, Thread *thread) {
    read_futex(state, thread);
    if (control->settings.stack_bytes > 0)
        emit_parts(thread, walk_runtime(thread, &state->stack.record));
}

static __noinline Reading check_memory(State *state, TaskFacts *facts, const Seen *seen) {
    if (is_given_up(state)) {
        state->users[seen->uid % TROUBLES].is_stuck = false;
        return READ_GIVEN_UP;
    }
    bool has_stalled = bpf_ktime_get_ns() - state->read_ns > STALL_NS;
    state->read_ns = 0;
    if (has_stalled || looker()->maj_flt != state->major_faults)
        note_trouble(state, &state->out.wait, has_stalled);
    if (!task_has_stayed(facts, state->switches, &state->fence) || state->is_disturbed)
        return READ_IN_PART;
    state->out.wait.flags |= WAIT_HAS_MEMORY;
    return READ_ALL;
}
