/* Runs a walker of the in-kernel helper as ordinary C, on a target's input, and takes what it sends
 * through the collector's tables to a stack. Include it before the walker. */
#pragma once

#define WALK_LOOP(times, step, walker) \
    for (uint32_t turn = 0; turn < (times) && step(turn, walker) == WALK_ON; turn++)

#include "daemon/runtimes/interleaving.h"
#include "kernel-interface/bpf/programs/walker.h"
#include "tests/fuzz/fuzz.h"

/* The input is the process's memory from this address on. The thread's stack pointer is here too.
 */
#define WALKED_START 0x10000
#define WALKED_FUNCTIONS_BYTES (64 * KIB)

typedef struct {
    const uint8_t *data;
    size_t size;
    DefinedFunctions *functions;
} WalkedThread;

WALK_INLINE bool walk_read(Walker *walker, void *to, uint32_t size, uint64_t address) {
    const WalkedThread *thread = walker->thread;
    uint64_t place = address - WALKED_START;
    bool is_there = place <= thread->size && size <= thread->size - place;
    if (is_there)
        memcpy(to, thread->data + place, size);
    else
        memset(to, 0, size);
    return is_there;
}

WALK_INLINE bool walk_send_definition(Walker *walker, uint32_t size) {
    require(size <= HELPER_RECORD_BYTES_MAX);
    defined_functions_add(((const WalkedThread *)walker->thread)->functions,
                          &walker->memory->definition, size, 0);
    return true;
}

/* Under a few frames of the evaluator. Returns how many frames of functions the stack has. */
static inline unsigned interleave_walk(const WalkMemory *memory, const Interpreter *interpreter,
                                       DefinedFunctions *functions) {
    static Frame frames[STACK_FRAMES_MAX];
    static uint64_t n_slices;
    MappedCode *code = mapped_code_new(IMAGE_LABEL, STACK_GAP);
    Unwind unwind = {
        .slice = open_slice_new(++n_slices, 0, NS_PER_SECOND), .frames = frames, .gap = code};
    Sample sample = {.stack = {.runtime = (const uint8_t *)&memory->header,
                               .runtime_size = walk_record_size(memory)}};
    require(interleaving_begin(&unwind, &sample));
    for (uint64_t sp = WALKED_START; sp < WALKED_START + 1024; sp += 512) {
        unwind_add_frame(&unwind, (Frame){0});
        unwind.step.registers[CFI_SP] = sp + 512;
        interleaving_pass(&unwind, &(NativeFrame){.code = code, .sp = sp, .result = STEP_ON},
                          FRAME_IN_EVALUATOR);
    }
    interleaving_finish(&unwind, STEP_CUT, functions, interpreter);
    unsigned n_named = 0;
    for (guint i = 0; i < unwind.n_frames; i++) {
        require(frames[i].image == 0 || frame_is_function(&frames[i]));
        n_named += frame_is_function(&frames[i]) &&
                   !runtime_function_is_unnamed(
                       stack_tree_function(unwind.slice->record->stacks, &frames[i]));
    }
    open_slice_free(unwind.slice);
    mapped_code_unref(code);
    return n_named;
}

/* Returns how many frames got a name. */
static inline unsigned walk_input(void (*walk)(Walker *walker), const InterpreterBuild *build,
                                  uint64_t thread_pointer, const uint8_t *data, size_t size) {
    static WalkMemory memory;
    static SeenFunctions seen;
    memset(&seen, 0, sizeof seen);
    memset(memory.thread_hints, 0, sizeof memory.thread_hints);
    memory.sp = WALKED_START;
    memory.thread_pointer = thread_pointer;
    WalkedThread thread = {data, size, defined_functions_new(WALKED_FUNCTIONS_BYTES)};
    Walker walker = {&thread, &memory, &seen, build};
    /* The second walk has what the first has learnt. */
    for (int i = 0; i < 2; i++) {
        walk_begin(&walker, 0, 0, 0);
        walk(&walker);
        require(memory.header.n_items <= WALK_ITEMS_MAX);
    }
    require(defined_functions_bytes(thread.functions) <= WALKED_FUNCTIONS_BYTES);
    unsigned n_named = interleave_walk(&memory, interpreter_get(build->kind), thread.functions);
    defined_functions_free(thread.functions);
    return n_named;
}
