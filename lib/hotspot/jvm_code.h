/* A copy of some of the JVM's machine code. */
#pragma once

#include <glib.h>

#include "lib/unwind/effect.h"

typedef struct {
    const InstructionSet *set;
    const uint8_t *bytes;
    uint64_t start, size;
} JvmCode;

static inline bool jvm_code_is_arm64(const JvmCode *code) {
    return code->set->link != NO_REGISTER;
}

/* `offset` is less than the size. */
static inline Effect jvm_code_decode(const JvmCode *code, uint64_t offset) {
    return code->set->decode(code->bytes + offset, code->size - offset, code->start + offset);
}

static inline bool effect_goes_on(const Effect *effect) {
    return effect->flow != FLOW_JUMP && effect->flow != FLOW_RETURN && effect->flow != FLOW_TRAP;
}

/* Whether it may jump to some offset in the code, which is then `*offset`. */
static inline bool jvm_code_jumps(const JvmCode *code, const Effect *effect, uint64_t *offset) {
    *offset = effect->target - code->start;
    return (effect->flow == FLOW_JUMP || effect->flow == FLOW_BRANCH) && *offset < code->size;
}
