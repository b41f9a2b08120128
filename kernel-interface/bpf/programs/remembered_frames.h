/* Spares a walker the reading of a frame's names and line, which takes a dozen reads of a tenth of
 * a microsecond each. It must have a key for the frame that the process never uses for another. */
#pragma once

#include "kernel-interface/bpf/programs/walker.h"

#define REMEMBERED_FRAMES 16384

/* CPUs share these without a lock. One that two have written at once fails its check. */
typedef struct {
    uint64_t check, function, position;
} RememberedFrame;

#ifdef __bpf__
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, REMEMBERED_FRAMES);
    __type(key, uint32_t);
    __type(value, RememberedFrame);
} remembered_frames SEC(".maps");

WALK_INLINE volatile RememberedFrame *remembered_frame(uint64_t key) {
    return bpf_map_lookup_elem(&remembered_frames, &(uint32_t){key % REMEMBERED_FRAMES});
}

/* What every key must start from. It differs after a fork or an exec. */
WALK_INLINE uint64_t remembered_process_key(const Walker *walker) {
    const struct task_struct *task = ((const Thread *)walker->thread)->task;
    return walk_mix(walk_mix(task->group_leader->start_time, task->group_leader->pid),
                    task->self_exec_id);
}
#else
static inline RememberedFrame *remembered_frame(uint64_t key) {
    static RememberedFrame frames[REMEMBERED_FRAMES];
    return &frames[key % REMEMBERED_FRAMES];
}

static inline uint64_t remembered_process_key(const Walker *walker) {
    return walker->memory->salt;
}
#endif

WALK_INLINE void remember_frame(uint64_t key, uint64_t function, uint32_t position) {
    volatile RememberedFrame *frame = remembered_frame(key);
    if (!frame)
        return;
    frame->check = walk_mix(key, function) ^ position;
    frame->function = function;
    frame->position = position;
}

/* Returns the function's hash. 0 if the frame is not remembered, or its definition is due. */
WALK_INLINE uint64_t recall_frame(const Walker *walker, uint64_t key, uint32_t *position) {
    const volatile RememberedFrame *frame = remembered_frame(key);
    if (!frame)
        return 0;
    uint64_t function = frame->function, place = frame->position;
    uint64_t mark = function ^ walker->memory->salt;
    const uint64_t *bucket = walker->seen->buckets[function % SEEN_BUCKETS];
    if (frame->check != (walk_mix(key, function) ^ place) ||
        (bucket[0] != mark && bucket[1] != mark && bucket[2] != mark && bucket[3] != mark))
        return 0;
    *position = place;
    return function;
}
