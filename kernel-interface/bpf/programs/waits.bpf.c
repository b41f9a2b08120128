/* Runs once for each thread in a look, and writes the records of wait_records.h. It may sleep. The
 * daemon has one looker at a time, so its state needs no lock. */
#include "kernel-interface/bpf/programs/kernel_types.h"

/* The kernel finds another task's mapping without keeping its memory from being freed. */
#define bpf_find_vma(task, address, callback, data, flags) ((void)(callback), -1)

#include "kernel-interface/bpf/programs/runtimes.h"
#include "kernel-interface/bpf/programs/task_facts.h"
#include "kernel-interface/bpf/programs/user_stack.h"
#include "kernel-interface/bpf/wait_budget.h"

char program_license[] SEC("license") = "GPL";

#define SECOND_NS 1000000000ull
#define RING_ROOM_BYTES (HELPER_STACK_BYTES_MAX + 8 * HELPER_RECORD_BYTES_MAX)
/* The looker is killed if one call takes too long, so a healthy call must end well before. */
#define CALL_NS (SECOND_NS / 10)
#define STALL_NS SECOND_NS
#define SHUN_NS (600 * SECOND_NS)
#define STALLS_FOR_USER 3
#define TROUBLES 1024
#define FIT_ROUNDS_MAX 64

/* The first two are the kernel's. */
typedef enum {
    GO_ON,
    CALL_AGAIN,
    TAKE_WAIT
} Verdict;

typedef enum {
    READ_IN_PART,
    READ_ALL,
    READ_MEMORY_NEXT
} Reading;

struct bpf_iter__task {
    struct task_struct *task;
} __attribute__((preserve_access_index));

/* What the last look saw of a thread. */
typedef struct {
    uint64_t look, switches, ran_ns;
    uint64_t cgroups; /* changes when it is moved */
    uint32_t state;
    uint32_t generation;
    int32_t held_tid; /* 0 unless its wait is held */
} Seen;

/* Of a process whose memory was slow to read. */
typedef struct {
    uint32_t pid;
    uint64_t paged_in_ns, stalled_ns;
} Trouble;

typedef struct {
    uint64_t look, look_ns, first_look, pause_ns;
    uint32_t generation;
    uint64_t arrival_ns; /* the looker's on a CPU, once a thread that it displaced has been found */
    uint64_t fence;
    WaitBudget budget;
    Trouble troubles[TROUBLES];
    struct {
        uint64_t stalled_ns;
        uint32_t n_stalls;
    } users[TROUBLES];

    uint64_t next_child;
    uint64_t switches;              /* of the thread that is being read */
    uint64_t read_ns, major_faults; /* the time and the looker's, before its memory was read */
    uint16_t n_parts;
    struct {
        HelperHeader header;
        union {
            LookRecord look;
            WaitRecord wait;
        };
    } out;
    StackCopy stack;
} State;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, WaitControl);
} wait_control SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, WAIT_RING_BYTES);
} wait_ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, State);
} wait_state SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, Seen);
} wait_seen SEC(".maps");

static __always_inline State *get_state(void) {
    return bpf_map_lookup_elem(&wait_state, &(uint32_t){0});
}

static __always_inline WaitControl *get_control(void) {
    return bpf_map_lookup_elem(&wait_control, &(uint32_t){0});
}

static __always_inline TaskFacts *looker(void) {
    return (TaskFacts *)bpf_get_current_task_btf();
}

/* The kernel has no read that leaves a page on the disk. So the first that is fetched is the last.
 */
static __always_inline bool read_user(const Thread *thread, void *to, uint32_t size,
                                      uint64_t from) {
    const State *state = get_state();
    bool may_read = state && looker()->maj_flt == state->major_faults;
    return bpf_copy_from_user_task(to, size, may_read ? (const void *)from : NULL, thread->task,
                                   0) == 0;
}

static __always_inline bool send(HelperHeader *header, uint16_t kind, uint32_t size) {
    header->kind = kind;
    header->size = size;
    return bpf_ringbuf_output(&wait_ring, header, sizeof *header + size, BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline bool emit(const Thread *thread, HelperHeader *header, HelperRecordKind kind,
                                 uint32_t size) {
    (void)thread;
    State *state = get_state();
    if (!state)
        return false;
    header->event_id = 0;
    header->part = state->n_parts;
    state->n_parts += kind != HELPER_NOTE;
    return send(header, kind, size);
}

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
    if (state->generation != control->generation)
        state->first_look = state->look;
    state->generation = control->generation;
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
    return state->users[wait->uid % TROUBLES].n_stalls >= STALLS_FOR_USER &&
           is_recent(state, state->users[wait->uid % TROUBLES].stalled_ns);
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
    state->read_ns = bpf_ktime_get_ns();
    state->major_faults = looker()->maj_flt;
    state->n_parts = 0;
    return task_mappings_are_locked(facts) ? READ_IN_PART : READ_MEMORY_NEXT;
}

static __always_inline void read_memory(State *state, const WaitControl *control, Thread *thread) {
    WaitRecord *wait = &state->out.wait;
    if (SAVED_CALL(&wait->saved) == SAVED_CALL_FUTEX ||
        SAVED_CALL(&wait->saved) == SAVED_CALL_RESTART)
        read_user(thread, wait->futex, sizeof wait->futex, SAVED_ARGUMENT(&wait->saved, 0));
    if (control->settings.stack_bytes == 0)
        return;
    HelperRecord *record = &state->stack.record;
    uint64_t size = AT_MOST(walk_runtime(thread, record), HELPER_RECORD_BYTES_MAX);
    if (size > 0)
        emit(thread, &record->header, HELPER_RUNTIME, size);
    emit_user_stack(thread, &control->settings, &state->stack);
}

static __noinline Reading check_memory(State *state, TaskFacts *facts) {
    bool has_stalled = bpf_ktime_get_ns() - state->read_ns > STALL_NS;
    if (has_stalled || looker()->maj_flt != state->major_faults)
        note_trouble(state, &state->out.wait, has_stalled);
    if (!task_has_stayed(facts, state->switches, &state->fence))
        return READ_IN_PART;
    state->out.wait.flags |= WAIT_HAS_MEMORY;
    return READ_ALL;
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
                                   const Seen *seen) {
    struct task_struct *task = (struct task_struct *)facts;
    WaitRecord *wait = &state->out.wait;
    wait->state = task_scheduler_state(facts, seen->state);
    if (wait->state == SCHEDULED_RUNNABLE && was_displaced(state, facts))
        return false;
    wait->pid = task_own_number(task->group_leader);
    if (wait->state != SCHEDULED_BLOCK_IO && is_own(control, facts, wait->pid))
        return false;
    wait->uid = BPF_CORE_READ(facts, real_cred, uid.val);
    wait->weight = wait_budget_choose(&state->budget, wait->uid, bpf_get_prandom_u32());
    wait->tid = task_own_number(task);
    wait->cgroup = BPF_CORE_READ(facts, cgroups, dfl_cgrp, kn, id);
    wait->ran_ns = seen->ran_ns;
    return wait->weight != 0;
}

/* Returns TAKE_WAIT, or else what the program is to return. */
static __noinline Verdict examine(State *state, WaitControl *control, TaskFacts *facts,
                                  Seen *seen) {
    uint64_t cgroups = (uint64_t)BPF_CORE_READ(facts, cgroups) ^ facts->cgroups->dfl_cgrp->kn->id;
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
    bool is_first_look =
        state->look == state->first_look && (seen->look == 0 || seen->look + 1 != state->look);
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
    uint64_t n_kernel = wait->n_kernel;
    barrier_var(n_kernel);
    if (n_kernel <= WAIT_KERNEL_FRAMES_MAX &&
        send(&state->out.header, HELPER_WAIT,
             __builtin_offsetof(WaitRecord, kernel) + n_kernel * sizeof(uint64_t)) &&
        (wait->flags & WAIT_IS_HELD))
        seen->held_tid = wait->tid;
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
    Seen *seen = bpf_task_storage_get(&wait_seen, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!seen || seen->look == state->look)
        return GO_ON;
    Verdict verdict = examine(state, control, (TaskFacts *)task, seen);
    if (verdict != TAKE_WAIT)
        return verdict == CALL_AGAIN ? CALL_AGAIN : GO_ON;

    Reading reading = read_kernel_side(state, task);
    Thread thread = {.context = context};
    if (reading == READ_MEMORY_NEXT) {
        if (thread_fill(&thread, task, &control->settings))
            read_memory(state, control, &thread);
        reading = check_memory(state, (TaskFacts *)task);
    }
    send_wait(state, (TaskFacts *)task, seen, reading);
    return GO_ON;
}
