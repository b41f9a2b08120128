/* Emits the part of a thread's stack that is in use, as HELPER_STACK records.
 *
 * The kernel does not know where a stack ends, so the end is taken from the nearest thing that is
 * known to lie above it. An end that is too far costs only bytes. One that is too near cuts the
 * stack, which the unwinder marks.
 *
 * A stack may be deep only because of one huge frame, as rustc's is. So of a thread's stack that is
 * too deep to take whole, both ends are taken. */
#pragma once

#include "kernel-interface/bpf/programs/bounds.h"
#include "kernel-interface/bpf/programs/thread.h"

#define GOROUTINE_STACK_MIN_BYTES 2048
#define BOTH_ENDS_REACH_BYTES (2 << 20)

/* Must be in a map's value. */
typedef struct {
    uint64_t next, end;
    uint32_t filled;
    HelperRecordKind kind;
    bool end_is_known;
    HelperRecord record;
} StackCopy;

typedef struct {
    const Thread *thread;
    StackCopy *copy;
} StackLoop;

static __always_inline bool is_within(const Thread *thread, uint64_t end, uint64_t reach) {
    return end - thread->sp - 1 < reach;
}

/* A goroutine begins with the bounds of its stack, whose size is a power of two. */
static __always_inline uint64_t goroutine_stack_end(const Thread *thread) {
    uint64_t bounds[2];
    if (thread->goroutine < PAGE_BYTES || thread->goroutine % 8 != 0 ||
        !read_user(thread, bounds, sizeof bounds, thread->goroutine))
        return 0;
    uint64_t size = bounds[1] - bounds[0];
    bool is_stack = size >= GOROUTINE_STACK_MIN_BYTES && (size & (size - 1)) == 0 &&
                    bounds[0] % GOROUTINE_STACK_MIN_BYTES == 0 && thread->sp - bounds[0] < size;
    return is_stack ? bounds[1] : 0;
}

static long note_mapping_end(struct task_struct *task, struct vm_area_struct *mapping, void *data) {
    (void)task;
    ((StackLoop *)data)->copy->end = mapping->vm_end;
    return 0;
}

/* The cheapest signs come first. Returns 0 if none lies within `reach` of the stack pointer. */
static __always_inline uint64_t find_stack_end(StackLoop *loop, uint64_t reach) {
    const Thread *thread = loop->thread;
    struct task_struct *task = thread->task;
    uint64_t signal_stack = task->sas_ss_sp, signal_stack_size = task->sas_ss_size;
    uint64_t end = thread->sp - signal_stack < signal_stack_size ? signal_stack + signal_stack_size
                                                                 : task->mm->start_stack;
    if (is_within(thread, end, reach))
        return end;
    if (is_within(thread, thread->stack_end, reach))
        return thread->stack_end;
    /* The C libraries put a thread's own data just above its stack. Go's may be near by chance. */
    if (is_within(thread, thread->thread_pointer,
                  reach < HELPER_RECORD_BYTES_MAX ? reach : HELPER_RECORD_BYTES_MAX))
        return thread->thread_pointer;
    end = goroutine_stack_end(thread);
    if (is_within(thread, end, reach))
        return end;
    if (is_within(thread, thread->thread_pointer, reach))
        return thread->thread_pointer;
    /* A coroutine's stack often has a mapping of its own. This fails if the mappings are locked. */
    loop->copy->end = 0;
    bpf_find_vma(task, thread->sp, note_mapping_end, loop, 0);
    return is_within(thread, loop->copy->end, reach) ? loop->copy->end : 0;
}

static __always_inline bool flush_stack(const Thread *thread, StackCopy *copy) {
    uint64_t size = AT_MOST(copy->filled, HELPER_RECORD_BYTES_MAX);
    copy->filled = 0;
    copy->record.header.address = copy->next - size;
    return size == 0 || emit(thread, &copy->record.header, copy->kind, size);
}

/* A page of a large local array may never have been touched, and the stack goes on behind it. */
static long copy_stack_page(uint32_t index, void *data) {
    const Thread *thread = ((StackLoop *)data)->thread;
    StackCopy *copy = ((StackLoop *)data)->copy;
    (void)index;
    if (copy->next >= copy->end ||
        (copy->filled > HELPER_RECORD_BYTES_MAX - PAGE_BYTES && !flush_stack(thread, copy)))
        return 1;
    uint64_t filled = AT_MOST(copy->filled, HELPER_RECORD_BYTES_MAX - PAGE_BYTES);
    uint64_t in_page = PAGE_BYTES - copy->next % PAGE_BYTES, left = copy->end - copy->next;
    uint64_t size = AT_MOST(in_page < left ? in_page : left, PAGE_BYTES);
    if (read_user(thread, copy->record.bytes + filled, size, copy->next))
        copy->filled += size;
    else if (!flush_stack(thread, copy) || (!copy->end_is_known && copy->next >= thread->sp))
        return 1;
    copy->next += size;
    return 0;
}

static __always_inline void emit_range(StackLoop *loop, HelperRecordKind kind, uint64_t start,
                                       uint64_t end) {
    StackCopy *copy = loop->copy;
    copy->kind = kind;
    copy->next = start;
    copy->end = end;
    copy->filled = 0;
    bpf_loop(HELPER_STACK_BYTES_MAX / PAGE_BYTES + 2, copy_stack_page, loop, 0);
    flush_stack(loop->thread, copy);
}

static __always_inline uint64_t find_far_stack_end(const Thread *thread) {
    uint64_t end = thread->task->mm->start_stack;
    end = is_within(thread, end, BOTH_ENDS_REACH_BYTES) ? end : thread->thread_pointer;
    return is_within(thread, end, BOTH_ENDS_REACH_BYTES) ? end : 0;
}

static __always_inline void emit_user_stack(const Thread *thread, const HelperSettings *settings,
                                            StackCopy *copy) {
    if (settings->stack_bytes == 0)
        return;
    StackLoop loop = {thread, copy};
    uint64_t end = find_stack_end(&loop, settings->whole_stack_bytes);
    uint64_t far_end = !end && settings->whole_stack_bytes >= HELPER_STACK_BYTES_MAX
                           ? find_far_stack_end(thread)
                           : 0;
    copy->end_is_known = end || far_end;
    if (!end)
        end = thread->sp + (far_end ? HELPER_STACK_BYTES_MAX / 2 : settings->stack_bytes);
    emit_range(&loop, HELPER_STACK, thread->sp - RED_ZONE_BYTES, end);
    if (far_end)
        emit_range(&loop, HELPER_OUTER_STACK, far_end - HELPER_OUTER_STACK_BYTES, far_end);
}
