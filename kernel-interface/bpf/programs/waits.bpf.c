/* Runs once for each thread in a look, and writes the records of wait_records.h. It may sleep. */
#include "kernel-interface/bpf/programs/kernel_types.h"

/* The kernel finds another task's mapping without keeping its memory from being freed. */
#define bpf_find_vma(task, address, callback, data, flags) ((void)(callback), -1)

#include "kernel-interface/bpf/programs/wait_reading.h"

char program_license[] SEC("license") = "GPL";

#define RING_ROOM_BYTES (HELPER_STACK_BYTES_MAX + 8 * HELPER_RECORD_BYTES_MAX)
/* The looker is killed if one call takes too long, so a healthy call must end well before. */
#define CALL_NS (SECOND_NS / 10)
#define FIT_ROUNDS_MAX 64

/* The first two are the kernel's. */
typedef enum {
    GO_ON,
    CALL_AGAIN,
    TAKE_WAIT
} Verdict;

struct bpf_iter__task {
    struct task_struct *task;
} __attribute__((preserve_access_index));

/* The looker then lets the collector catch up, and calls again for the same thread. */
static __always_inline bool must_pause(State *state) {
    if (bpf_ktime_get_ns() < state->pause_ns &&
        bpf_ringbuf_query(&wait_ring, BPF_RB_AVAIL_DATA) < WAIT_RING_BYTES - RING_ROOM_BYTES)
        return false;
    state->pause_ns = bpf_ktime_get_ns() + CALL_NS;
    return true;
}

static long fit_budget(uint32_t index, void *data) {
    (void)index, (void)data;
    State *state = get_state();
    return !state || wait_budget_fit(&state->budget);
}

static __noinline bool begin_look(State *state, const WaitControl *control) {
    state->pause_ns = bpf_ktime_get_ns() + CALL_NS;
    if (must_pause(state))
        return false;
    state->look = control->look;
    state->look_ns = bpf_ktime_get_ns();
    state->looker_id = bpf_get_current_pid_tgid();
    if (state->read_ns)
        state->users[state->out.wait.uid % TROUBLES].is_stuck = true;
    state->read_ns = 0;
    if (state->generation != control->generation)
        state->first_look = state->look;
    state->generation = control->generation;
    state->trusts_signatures = !control->launcher && state->n_retakes == control->n_retakes;
    state->n_retakes = control->n_retakes;
    wait_budget_reset(&state->budget, control->budget);
    bpf_loop(FIT_ROUNDS_MAX, fit_budget, NULL, 0);
    wait_budget_plan(&state->budget);
    state->out.look = (LookRecord){state->look_ns, control->interval_ns, state->generation, 0};
    send(&state->out.header, HELPER_LOOK, sizeof(LookRecord));
    return true;
}

/* The list may change meanwhile. A child that has left it has another parent, or leads to itself.
 */
static long list_child(uint32_t index, void *data) {
    (void)index;
    const TaskFacts *parent = *(TaskFacts **)data;
    State *state = get_state();
    WaitControl *control = get_control();
    if (!state || !control)
        return 1;
    uint64_t link = state->next_child, n_listed = control->n_listed;
    const TaskFacts *child = (const void *)(link - bpf_core_field_offset(parent->sibling));
    uint64_t head = (uint64_t)BPF_CORE_READ(child, real_parent);
    if (head != (uint64_t)parent || n_listed >= WAIT_PROCESSES_MAX ||
        link == head + bpf_core_field_offset(parent->children))
        return 1;
    uint32_t pid = task_own_number((struct task_struct *)child);
    control->listed[AT_MOST(n_listed, WAIT_PROCESSES_MAX - 1)] = pid;
    control->n_listed += pid != 0 && pid != control->collector;
    state->next_child = (uint64_t)BPF_CORE_READ(child, sibling.next);
    return state->next_child == link;
}

static __always_inline void list_children(State *state, TaskFacts *task) {
    state->next_child = (uint64_t)BPF_CORE_READ(task, children.next);
    bpf_loop(WAIT_PROCESSES_MAX, list_child, &task, 0);
}

/* The looker takes a CPU from one thread, which would otherwise be running. That is the one that
 * was queued there when the looker arrived, or else one that has woken since. */
static __always_inline bool was_displaced(State *state, const TaskFacts *task) {
    if (!bpf_core_field_exists(task->sched_info.last_queued))
        return false;
    uint64_t arrival_ns = looker()->sched_info.last_arrival;
    if (task->thread_info.cpu != bpf_get_smp_processor_id() ||
        task->sched_info.last_queued < arrival_ns || state->arrival_ns == arrival_ns)
        return false;
    state->arrival_ns = arrival_ns;
    return true;
}

static __always_inline bool is_own(const WaitControl *control, const TaskFacts *task,
                                   uint32_t pid) {
    return pid == control->collector || pid == control->broker ||
           (pid == control->launcher && pid != control->command) ||
           task_own_number(BPF_CORE_READ(task, real_parent)) == control->broker;
}

static __always_inline void end_held_wait(State *state, Seen *seen) {
    state->out.wait.time_ns = bpf_ktime_get_ns();
    state->out.wait.tid = seen->held_tid;
    if (seen->held_tid && seen->generation == state->generation)
        send(&state->out.header, HELPER_WAIT_END, __builtin_offsetof(WaitRecord, ran_ns));
    seen->held_tid = 0;
}

/* Whether the thread waits, and its wait is chosen. If so, fills the record as far as `state`. */
static __always_inline bool choose(State *state, const WaitControl *control, TaskFacts *facts,
                                   Seen *seen) {
    struct task_struct *task = (struct task_struct *)facts;
    WaitRecord *wait = &state->out.wait;
    wait->state = task_scheduler_state(facts, seen->state);
    if (wait->state == SCHEDULED_RUNNABLE && was_displaced(state, facts))
        return false;
    wait->pid = task_own_number(task->group_leader);
    if (wait->state != SCHEDULED_BLOCK_IO && is_own(control, facts, wait->pid))
        return false;
    wait->uid = seen->uid = BPF_CORE_READ(facts, real_cred, uid.val);
    wait->weight = wait_budget_choose(&state->budget, wait->uid, bpf_get_prandom_u32());
    wait->tid = task_own_number(task);
    wait->cgroup = BPF_CORE_READ(facts, cgroups, dfl_cgrp, kn, id);
    wait->ran_ns = seen->ran_ns;
    return wait->weight != 0;
}

static __always_inline uint64_t *signature_place(State *state, const TaskFacts *facts) {
    return &state->signatures[(uint32_t)((const struct task_struct *)facts)->pid % SIGNATURES];
}

static __always_inline uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

static __always_inline uint64_t signature(const State *state, const TaskFacts *facts,
                                          const Seen *seen) {
    uint64_t hash = mix(facts->start_time, ((const struct task_struct *)facts)->pid);
    hash = mix(mix(hash, seen->switches), seen->cgroups);
    return mix(hash, (uint64_t)state->generation << 32 | seen->state) | 1;
}

static __noinline bool has_same_signature(State *state, TaskFacts *facts) {
    Seen now = {
        .switches = task_switches(facts), .cgroups = task_cgroups(facts), .state = facts->__state};
    return state->trusts_signatures && !task_is_on_cpu(facts) &&
           *signature_place(state, facts) == signature(state, facts, &now);
}

/* Returns TAKE_WAIT, or else what the program is to return. */
static __noinline Verdict examine(State *state, WaitControl *control, TaskFacts *facts,
                                  Seen *seen) {
    uint64_t cgroups = task_cgroups(facts);
    bool is_on_cpu = task_is_on_cpu(facts);
    bool has_run = is_on_cpu || task_switches(facts) != seen->switches;
    uint32_t *retake = &control->retake[(uint32_t)seen->held_tid % WAIT_RETAKES];
    bool is_retaken = seen->held_tid && *retake == (uint32_t)seen->held_tid;
    bool is_settled = !has_run && facts->__state == seen->state &&
                      seen->generation == state->generation &&
                      (seen->held_tid ? cgroups == seen->cgroups && !is_retaken
                                      : task_is_idle(facts, seen->state));
    if (!is_settled && must_pause(state))
        return CALL_AGAIN;
    bool is_first_look = state->look == state->first_look && seen->look == 0;
    *signature_place(state, facts) = is_settled ? signature(state, facts, seen) : 0;
    seen->look = state->look;
    if (control->launcher)
        list_children(state, facts);
    if (is_settled)
        return GO_ON;

    end_held_wait(state, seen);
    if (is_retaken)
        *retake = 0;
    state->out.wait.flags = is_retaken ? WAIT_IS_RETAKEN : 0;
    if (is_on_cpu || (has_run && !is_first_look))
        seen->ran_ns = state->look_ns;
    seen->generation = state->generation;
    seen->cgroups = cgroups;

    /* This is the moment at which the thread is sampled. */
    is_on_cpu = task_is_on_cpu(facts);
    order_reads(&state->fence);
    state->switches = seen->switches = task_switches(facts);
    order_reads(&state->fence);
    seen->state = facts->__state;
    bool waits = !is_on_cpu && !task_is_idle(facts, seen->state) && !facts->exit_state &&
                 !(seen->state & (TASK_DEAD | TASK_NEW));
    return waits && choose(state, control, facts, seen) ? TAKE_WAIT : GO_ON;
}

/* A thread that waits for a CPU may be throttled by the next look, and one that exits has already
 * given its record of that. */
static __noinline void send_wait(State *state, const TaskFacts *facts, Seen *seen,
                                 Reading reading) {
    WaitRecord *wait = &state->out.wait;
    if (reading == READ_ALL && wait->state > SCHEDULED_THROTTLED && !(facts->flags & PF_EXITING))
        wait->flags |= WAIT_IS_HELD;
    wait->time_ns = bpf_ktime_get_ns();
    uint64_t n_kernel = AT_MOST(wait->n_kernel, WAIT_KERNEL_FRAMES_MAX);
    if (send(&state->out.header, HELPER_WAIT,
             __builtin_offsetof(WaitRecord, kernel) + n_kernel * sizeof(uint64_t)) &&
        (wait->flags & WAIT_IS_HELD))
        seen->held_tid = wait->tid;
}

/* Looks its maps up again, which keeps them off the stack meanwhile. */
static __noinline bool send_after_memory(struct task_struct *task) {
    State *state = get_state();
    Seen *seen = task ? bpf_task_storage_get(&wait_seen, task, NULL, 0) : NULL;
    if (state && !seen)
        state->read_ns = 0;
    if (!state || !seen)
        return true;
    Reading reading = check_memory(state, (TaskFacts *)task, seen);
    if (reading != READ_GIVEN_UP)
        send_wait(state, (TaskFacts *)task, seen, reading);
    return reading != READ_GIVEN_UP;
}

/* The walkers need most of the 512 bytes of stack that a chain of calls may have, so all else is in
 * functions of its own. */
SEC("iter.s/task")
int everprof_waits(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    State *state = get_state();
    WaitControl *control = get_control();
    if (!task || !state || !control)
        return GO_ON;
    if (state->look != control->look && !begin_look(state, control))
        return CALL_AGAIN;
    if (has_same_signature(state, (TaskFacts *)task))
        return GO_ON;
    Seen *seen = bpf_task_storage_get(&wait_seen, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!seen || seen->look == state->look)
        return GO_ON;
    Verdict verdict = examine(state, control, (TaskFacts *)task, seen);
    if (verdict != TAKE_WAIT)
        return verdict == CALL_AGAIN ? CALL_AGAIN : GO_ON;

    Reading reading = read_kernel_side(state, task);
    if (reading != READ_MEMORY_NEXT) {
        send_wait(state, (TaskFacts *)task, seen, reading);
        return GO_ON;
    }
    Thread thread = {.context = context};
    if (thread_fill(&thread, task, &control->settings))
        read_memory(state, control, &thread);
    return send_after_memory(context->task) ? GO_ON : CALL_AGAIN;
}
