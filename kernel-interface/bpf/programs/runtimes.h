/* Chooses the walker of a thread's interpreter, by its process. */
#pragma once

#include "kernel-interface/bpf/programs/thread.h"

#define WALK_LOOP(times, step, walker) bpf_loop(times, step, walker, 0)

#include "kernel-interface/bpf/programs/interpreter_finder.h"
#include "kernel-interface/bpf/programs/php_walker.h"
#include "kernel-interface/bpf/programs/python_walker.h"
#include "kernel-interface/bpf/programs/ruby_walker.h"

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, WalkMemory);
} walk_memory SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, SeenFunctions);
} seen_functions SEC(".maps");

WALK_INLINE bool walk_read(Walker *walker, void *to, uint32_t size, uint64_t address) {
    return read_user(walker->thread, to, size, address);
}

WALK_INLINE bool walk_send_definition(Walker *walker, uint32_t size) {
    return emit_note(walker->thread, &walker->memory->note, size);
}

/* Writes the thread's interpreted frames into `record->bytes`, and returns how many bytes they
 * take; or 0. `record` is in a map's value, and its header is the caller's. */
static __always_inline uint32_t walk_runtime(Thread *thread, HelperRecord *record) {
    uint64_t now_ns = bpf_ktime_get_ns();
    InterpreterPlace place;
    Walker walker = {.thread = thread, .build = find_interpreter(thread, now_ns, &place)};
    if (!walker.build)
        return 0;
    WalkMemory *memory = walker.memory = bpf_map_lookup_elem(&walk_memory, &(uint32_t){0});
    walker.seen = bpf_map_lookup_elem(&seen_functions, &(uint32_t){0});
    if (!memory || !walker.seen)
        return 0;
    struct task_struct *task = thread->task;
    memory->sp = thread->sp;
    memory->pc = thread->pc;
    memory->thread_pointer = thread->thread_pointer;
    const struct pt_regs *registers = (const void *)bpf_task_pt_regs(task);
#ifdef __TARGET_ARCH_x86
    memory->registers[0] = registers->r14;
    memory->registers[1] = registers->r15;
#else
    memory->registers[0] = registers->regs[27];
    memory->registers[1] = registers->regs[28];
#endif
    memory->is_main_thread = task->pid == task->group_leader->pid;
    memory->tid = task->pid;
    memory->is_only_thread = task->signal->nr_threads == 1;
    walk_begin(&walker, place.bias, task->real_cred->uid.val, now_ns);

    if (walker.build->kind == RUNTIME_PYTHON)
        python_walk(&walker);
    else if (walker.build->kind == RUNTIME_RUBY)
        ruby_walk(&walker);
    else if (walker.build->kind == RUNTIME_PHP)
        php_walk(&walker);

    if (memory->header.n_items == 0)
        return 0;
    note_proven_place(&place);
    thread->stack_end = memory->header.stack_end;
    uint32_t size = walk_record_size(memory);
    return bpf_probe_read_kernel(record->bytes, size, &memory->header) == 0 ? size : 0;
}
