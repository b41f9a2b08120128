/* Machine code as instructions, each with its text and what it does to the flow of control.
 *
 * The text is libopcodes', which knows the architecture that it was built for. arm64 needs no help
 * to tell where instructions start, so its flow is known on any machine. */
#pragma once

#include "tools/analysis/code.h"

#define LONGEST_FUNCTION (4 * MIB)

typedef enum {
    FLOW_NEXT,
    FLOW_PADDING, /* does nothing */
    FLOW_CALL,
    FLOW_BRANCH, /* to the target, or on */
    FLOW_JUMP,
    FLOW_COMPUTED, /* a jump to where a register or memory says */
    FLOW_RETURN,
    FLOW_TRAP,
} Flow;

typedef struct {
    uint64_t address;
    uint64_t target;  /* an address that it names, of code or data; else 0 */
    const char *text; /* not printable; NULL unless instructions_have_text() */
    uint32_t word;    /* on arm64, the instruction itself */
    uint8_t size;
    Flow flow;
} Instruction;

typedef struct {
    GArray *all; /* Instruction, by address */
    GStringChunk *texts;
} Instructions;

/* The errors follow the image's path and a colon. */
bool instructions_have_flow(const Code *code, GError **error);
bool instructions_have_text(const Code *code, GError **error);

Instructions *instructions_new(void);
void instructions_free(Instructions *instructions);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Instructions, instructions_free)

/* Appends those that start in a range, which must lie after the others; none of a range longer than
 * LONGEST_FUNCTION. Needs instructions_have_flow(). With `names_targets`, the text says which
 * function an address is in. */
void instructions_decode(Instructions *instructions, const Code *code, uint64_t address,
                         uint64_t size, bool names_targets);

static inline const Instruction *instruction_at(const Instructions *instructions, size_t index) {
    return &g_array_index(instructions->all, Instruction, index);
}

/* The index of the one that holds the address, or -1. */
int instructions_find(const Instructions *instructions, uint64_t address);

static inline bool instruction_jumps(const Instruction *instruction) {
    return instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_JUMP;
}
