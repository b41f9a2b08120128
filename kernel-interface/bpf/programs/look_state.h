/* What the waits program keeps, and its ring. The daemon has one looker at a time, so none of it
 * needs a lock. The exception is a looker that was given up while stuck in a read, and returns:
 * whatever is being read then is thrown away. */
#pragma once

#include "kernel-interface/bpf/programs/task_facts.h"
#include "kernel-interface/bpf/programs/user_stack.h"
#include "kernel-interface/bpf/wait_budget.h"

#define SECOND_NS 1000000000ull
#define TROUBLES 1024
#define SIGNATURES 32768

/* What the last look saw of a thread. */
typedef struct {
    uint64_t look, switches, ran_ns;
    uint64_t cgroups; /* changes when it is moved */
    uint32_t state;
    uint32_t generation, uid;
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
    uint32_t n_retakes;
    bool trusts_signatures;
    uint64_t looker_id;
    uint64_t fence;
    WaitBudget budget;
    Trouble troubles[TROUBLES];
    struct {
        uint64_t stalled_ns;
        uint32_t n_stalls;
        uint32_t is_stuck; /* a looker that was given up still reads this user's memory */
    } users[TROUBLES];

    /* By tid, hashes of what makes a settled thread the same as before. Looks go in the order of
     * tids, so most threads cost no cache miss here, where their storage would cost three. */
    uint64_t signatures[SIGNATURES];

    uint64_t next_child;
    uint64_t switches; /* of the thread that is being read */
    /* While its memory is read: the time and the looker's faults, from before that. */
    uint64_t read_ns, major_faults;
    uint32_t is_disturbed; /* since then, by a looker that was given up */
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

static __always_inline bool is_given_up(State *state) {
    if (state->looker_id == bpf_get_current_pid_tgid())
        return false;
    state->is_disturbed = true;
    return true;
}

static __always_inline bool send(HelperHeader *header, uint16_t kind, uint32_t size) {
    header->kind = kind;
    header->size = size;
    return bpf_ringbuf_output(&wait_ring, header, sizeof *header + size, BPF_RB_NO_WAKEUP) == 0;
}
