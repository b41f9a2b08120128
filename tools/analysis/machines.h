/* What is particular to an architecture. Private to tools/analysis. */
#pragma once

#include "tools/analysis/instructions.h"

/* Each sets the flow of an instruction from its bytes; for arm64, also its word and target. */
void x86_classify(Instruction *instruction, const uint8_t *bytes, bool is_64_bit);
void arm64_classify(Instruction *instruction, const uint8_t *bytes);

/* How far before a computed jump its bounds check and the load of its target are looked for. */
#define JUMP_SEQUENCE 12

/* Entry N leads to base + (entry << shift). */
typedef struct {
    uint64_t address, base;
    unsigned entry_size, shift;
    bool is_signed;
    uint64_t n_entries; /* 0 if no bounds check was found */
} JumpTable;

/* For the FLOW_COMPUTED instruction at `jump`. They know the forms that gcc and clang write. */
bool x86_find_table(const Instructions *instructions, int jump, JumpTable *table);
bool arm64_find_table(const Instructions *instructions, int jump, JumpTable *table);

/* Whether an instruction gives up the stack frame or loads another function's address, so that a
 * computed jump at or just after it is a call. */
bool x86_leaves(const Instruction *instruction);
bool arm64_leaves(const Instruction *instruction);

static inline int64_t sign_extend(uint64_t value, unsigned bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}
