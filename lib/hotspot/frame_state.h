/* Where a frame keeps its caller's state at one instruction, and how each instruction changes that.
 * Places are offsets from the caller's stack pointer, which is called the CFA. */
#pragma once

#include "lib/hotspot/jvm_code.h"

#define NOWHERE INT32_MAX

typedef struct {
    int32_t sp, fp; /* the places that they point at */
    int32_t saved_fp, saved_return;
    int32_t return_register; /* which holds the return address; or NO_REGISTER */
    int32_t has_callers_fp;
} FrameState;

typedef enum {
    JVM_RULE_NONE,
    JVM_RULE_FRAME,       /* the members below lead to the caller */
    JVM_RULE_INTERPRETED, /* the frame pointer points into an interpreted frame */
    JVM_RULE_BYTECODE,    /* likewise, and a register points at the bytecode */
} JvmRuleKind;

/* Holds from its offset in the code up to that of the next. */
typedef struct {
    uint32_t offset;
    uint8_t kind;
    uint8_t base;            /* the CFA is this register plus `cfa` */
    uint8_t return_register; /* or NO_REGISTER */
    uint8_t sp_register; /* has the caller's stack pointer in place of the CFA; or NO_REGISTER */
    int32_t cfa;
    int32_t saved_return;
    int32_t saved_fp; /* NOWHERE if the register has it */
} JvmRule;

FrameState frame_state_at_entry(const InstructionSet *set);
/* A frame of that size, with the caller's frame pointer and the return address at its top. */
FrameState frame_state_when_built(uint64_t frame_bytes);

/* `moves_return` is for code that carries the return address along as it moves the stack pointer.
 * A move by an unknown amount then counts as none, so that the CFA is only approximate. */
void frame_state_apply(FrameState *state, const InstructionSet *set, const Effect *effect,
                       bool moves_return);
/* Keeps what the two agree on. */
FrameState frame_state_merge(FrameState a, FrameState b);

JvmRule frame_state_rule(const FrameState *state, const InstructionSet *set, bool prefers_fp);
/* Appends it to an array of JvmRule, unless it says the same as the last. */
void jvm_rules_append(GArray *rules, JvmRule rule, uint64_t offset);
