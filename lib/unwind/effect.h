/* What one machine instruction does to the flow of control and to the general registers, as far as
 * finding a caller needs to know. Registers have their DWARF numbers. Both decoders work on any
 * machine and take any bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EFFECT_REGISTERS 32
#define NO_REGISTER 0xff

typedef enum {
    FLOW_NEXT,
    FLOW_NOP,
    FLOW_CALL,
    FLOW_BRANCH, /* to the target, or on */
    FLOW_JUMP,
    FLOW_RETURN,
    FLOW_TRAP, /* also bytes that are no instruction */
} EffectFlow;

typedef enum {
    MOVE_ADD,   /* reg = base + offset */
    MOVE_LOAD,  /* reg = the word at base + offset */
    MOVE_STORE, /* the word at base + offset = reg, which may be NO_REGISTER */
} MoveKind;

typedef struct {
    uint8_t kind, reg, base;
    int32_t offset;
} Move;

typedef struct {
    EffectFlow flow;
    uint32_t size;
    uint64_t target; /* of a call, branch or jump; 0 if it is computed */
    Move moves[3];   /* in order */
    uint32_t n_moves;
    uint32_t clobbered;    /* a bit for each register that then gets some other value */
    uint64_t formed;       /* an address that it puts into such a register, or 0 */
    uint32_t extra_popped; /* the bytes of arguments that a return removes */
} Effect;

typedef struct {
    /* `size` is at least 1, and so is the effect's. */
    Effect (*decode)(const uint8_t *bytes, size_t size, uint64_t address);
    uint8_t sp, fp;
    uint8_t link;       /* NO_REGISTER where a call pushes the return address */
    uint32_t preserved; /* a bit for each register that a call leaves as it was, but for sp */
} InstructionSet;

extern const InstructionSet instruction_set_x86_64, instruction_set_arm64;

static inline void effect_add_move(Effect *effect, MoveKind kind, unsigned reg, unsigned base,
                                   int64_t offset) {
    effect->moves[effect->n_moves++] = (Move){kind, reg, base, (int32_t)offset};
}
