/* Carries the collector's questions to the reader of a model JVM, as the daemon does. */
#pragma once

#include "daemon/runtimes/jvm_frame.h"
#include "tests/lib/hotspot/model_jvm.h"

#define MODEL_STACK 0x10000
#define MODEL_STACK_WORDS 16

/* The question is asked at `time_ns`, and answered a nanosecond later. */
static inline void model_answer(JvmKnowledge *jvm, const void *bytes, size_t size,
                                uint64_t time_ns) {
    g_autoptr(GByteArray) question = jvm_knowledge_ask(jvm, 4096);
    g_autoptr(ProcessMemory) memory = process_memory_new_over(bytes, size, 0);
    g_autoptr(GString) answer = g_string_new(NULL);
    process_memory_set_budget(memory, 4 << 20);
    jvm->asked_ns = time_ns;
    if (jvm_reader_answer(&(RuntimeSource){.memory = memory}, question->data, question->len,
                          answer))
        jvm_cache_take(jvm->cache,
                       &(JvmQuestion){(const JvmRequest *)jvm->asked->data, jvm->asked->len,
                                      time_ns, time_ns + 1, 1 << 20},
                       (const uint8_t *)answer->str, answer->len);
}

/* A caller's frame at `pc`. If that is in the interpreter, it is running bytecode 5 of `outer`. */
static inline FrameStep model_frame(uint64_t pc, uint64_t stack[MODEL_STACK_WORDS]) {
    enum {
        FP = 10,
        ARM64 = CFI_FP == 29
    };
    memset(stack, 0, MODEL_STACK_WORDS * sizeof *stack);
    stack[FP + 1] = MODEL_RETURN;
    stack[FP - 1] = MODEL_STACK + 8 * (FP + 2);
    stack[FP - 3] = MODEL_OUTER;
    stack[FP - 6 - ARM64] = MODEL_POOL_CACHE;
    stack[FP - 8 - ARM64] = MODEL_OUTER + MODEL_BYTECODE + 5;
    if (pc >= MODEL_CODE)
        stack[MODEL_FRAME_BYTES / 8 - 1] = MODEL_IN_INTERPRETER;
    FrameStep step = {.after_call = true,
                      .bytes = (const uint8_t *)stack,
                      .start = MODEL_STACK,
                      .size = MODEL_STACK_WORDS * sizeof *stack};
    step.registers[CFI_PC] = pc;
    step.registers[CFI_SP] = MODEL_STACK;
    step.registers[CFI_FP] = MODEL_STACK + 8 * FP;
    return step;
}

/* Asks until the frame of a sample at `time_ns` need not wait. Returns how often, or -1. */
static inline int model_describe(JvmKnowledge *jvm, const void *bytes, size_t size,
                                 const FrameStep *step, uint64_t time_ns, JvmFrame *frame) {
    for (int n = 0; n < 8; n++) {
        JvmLookup lookup = {jvm, time_ns, .may_wait = true};
        jvm_frame_describe(&lookup, step, JVM_CALLEE_METHOD, frame);
        if (!lookup.must_wait)
            return n;
        model_answer(jvm, bytes, size, time_ns + 10 + 2 * (uint64_t)n);
    }
    return -1;
}
