/* What is particular to an architecture. Private to tools/analysis. */
#pragma once

#include "tools/analysis/instructions.h"

/* Each sets the flow of an instruction from its bytes; for arm64, also its word and target. */
void x86_classify(Instruction *instruction, const uint8_t *bytes, bool is_64_bit);
void arm64_classify(Instruction *instruction, const uint8_t *bytes);

static inline int64_t sign_extend(uint64_t value, unsigned bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}
