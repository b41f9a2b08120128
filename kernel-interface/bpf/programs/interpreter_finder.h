/* Finds which interpreter a thread's process has, and where.
 *
 * The daemon learns of a new process up to a second late. But it has usually seen the interpreter's
 * file before, so that is looked for here. The daemon checks each result against its own record of
 * the process's mappings, so a mistake costs names and never gives wrong ones. */
#pragma once

#include "kernel-interface/bpf/programs/thread.h"
#include "kernel-interface/bpf/programs/walker.h"

#define YOUNG_PROCESS_NS 2000000000
#define PROVEN_PLACES 1024

/* The daemon writes these two. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, INTERPRETER_BUILDS_MAX);
    __uint(map_flags, BPF_F_RDONLY_PROG);
    __type(key, InterpreterFileKey);
    __type(value, InterpreterBuild);
} interpreter_builds SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, INTERPRETER_PLACES_MAX);
    __type(key, uint32_t); /* pid */
    __type(value, InterpreterPlace);
} interpreter_places SEC(".maps");

/* By run, the places where a walk has found frames. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PROVEN_PLACES);
    __type(key, uint32_t);
    __type(value, InterpreterPlace);
} proven_places SEC(".maps");

static __always_inline InterpreterFileKey file_key(const struct inode *inode) {
    return (InterpreterFileKey){inode->i_ino, inode->i_size};
}

/* An exec draws these addresses at random, and a fork keeps them. */
static __always_inline uint64_t run_of(const struct mm_struct *mm) {
    uint64_t run = walk_mix(walk_mix(mm->start_stack, mm->start_code), mm->start_brk);
    return walk_mix(run, mm->exe_file->f_inode->i_ino) | 1;
}

static __always_inline InterpreterPlace *proven_place(uint64_t run) {
    return bpf_map_lookup_elem(&proven_places, &(uint32_t){(run >> 1) % PROVEN_PLACES});
}

/* An entry serves the run that first uses it, and so no later process with that pid or program. */
static __always_inline bool take_known_place(uint32_t pid, InterpreterPlace *place) {
    InterpreterPlace *known = bpf_map_lookup_elem(&interpreter_places, &pid);
    if (!known)
        return false;
    if (known->run == 0)
        known->run = place->run;
    if (known->run != place->run)
        return false;
    *place = *known;
    return true;
}

static long note_mapped_file(struct task_struct *task, struct vm_area_struct *mapping, void *data) {
    InterpreterPlace *place = data;
    (void)task;
    place->file = file_key(mapping->vm_file->f_inode);
    /* Only arm64 has larger pages, and there a walk from the wrong place finds nothing. */
    place->bias = mapping->vm_start - mapping->vm_pgoff * PAGE_BYTES;
    return 0;
}

/* Fills `place` too. NULL if the process has no known interpreter. */
static __always_inline const InterpreterBuild *
find_interpreter(const Thread *thread, uint64_t now_ns, InterpreterPlace *place) {
    struct task_struct *task = thread->task;
    const struct mm_struct *mm = task->mm;
    *place = (InterpreterPlace){file_key(mm->exe_file->f_inode), 0, run_of(mm)};
    const InterpreterBuild *build = bpf_map_lookup_elem(&interpreter_builds, &place->file);
    if (build) {
        place->bias = mm->start_code - build->code_start;
        return build;
    }
    if (take_known_place(thread->pid, place))
        return bpf_map_lookup_elem(&interpreter_builds, &place->file);
    const InterpreterPlace *proven = proven_place(place->run);
    if (proven && proven->run == place->run) {
        *place = *proven;
        return bpf_map_lookup_elem(&interpreter_builds, &place->file);
    }
    if (now_ns - task->group_leader->start_time > YOUNG_PROCESS_NS)
        return NULL;

    struct task_struct *parent = task->real_parent->group_leader;
    if (run_of(parent->mm) == place->run &&
        take_known_place(task_number(parent, thread->pid_namespace), place))
        return bpf_map_lookup_elem(&interpreter_builds, &place->file);
    if (bpf_find_vma(task, thread->pc, note_mapped_file, place, 0) != 0)
        return NULL;
    build = bpf_map_lookup_elem(&interpreter_builds, &place->file);
    if (build)
        place->bias -= build->code_shift;
    return build;
}

static __always_inline void note_proven_place(const InterpreterPlace *place) {
    InterpreterPlace *proven = proven_place(place->run);
    if (proven && (proven->run != place->run || proven->bias != place->bias))
        *proven = *place;
}
