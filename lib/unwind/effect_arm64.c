#include <string.h>

#include "lib/unwind/effect.h"

#define BIT(number) (UINT32_C(1) << (number))

/* Most instructions read 31 as a register that is always zero. */
enum {
    FP = 29,
    LINK = 30,
    SP = 31
};

static unsigned field(uint32_t word, unsigned lowest, unsigned width) {
    return word >> lowest & (BIT(width) - 1);
}

static int64_t signed_field(uint32_t word, unsigned lowest, unsigned width) {
    return (int64_t)(field(word, lowest, width) ^ BIT(width - 1)) - BIT(width - 1);
}

/* The bit of the register at that place, unless it is the zero register. */
static uint32_t general(uint32_t word, unsigned lowest) {
    return BIT(field(word, lowest, 5)) & ~BIT(SP);
}

static void describe_control(uint32_t word, uint64_t address, Effect *effect) {
    if ((word & 0x7c000000) == 0x14000000) {
        effect->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
        effect->target = address + (uint64_t)signed_field(word, 0, 26) * 4;
    } else if ((word & 0x7c000000) == 0x34000000 || word >> 24 == 0x54) {
        bool tests_bit = (word & 0x7e000000) == 0x36000000;
        effect->flow = FLOW_BRANCH;
        effect->target = address + (uint64_t)signed_field(word, 5, tests_bit ? 14 : 19) * 4;
    } else if (word == 0xd65f03c0 || (word & ~0x400u) == 0xd65f0bff) {
        effect->flow = FLOW_RETURN;
    } else if (word >> 25 == 0x6b) {
        effect->flow = field(word, 21, 3) == 1 ? FLOW_CALL : FLOW_JUMP;
    } else if ((word & 0xffe0001f) == 0xd4000001) { /* a system call */
        effect->clobbered = BIT(0);
    } else if (word >> 24 != 0xd5) {
        effect->flow = FLOW_TRAP;
    } else if (word == 0xd503201f) {
        effect->flow = FLOW_NOP;
    } else if (field(word, 21, 1)) { /* reads a system register */
        effect->clobbered = general(word, 0);
    }
}

static void describe_with_constant(uint32_t word, uint64_t address, Effect *effect) {
    unsigned to = field(word, 0, 5), group = field(word, 23, 3);
    if ((word & 0xbf800000) == 0x91000000) {
        int64_t amount = field(word, 10, 12) << 12 * field(word, 22, 1);
        effect_add_move(effect, MOVE_ADD, to, field(word, 5, 5),
                        field(word, 30, 1) ? -amount : amount);
        return;
    }
    bool may_write_sp =
        group == 4 ? field(word, 29, 2) != 3 : (group == 2 || group == 3) && !field(word, 29, 1);
    effect->clobbered = may_write_sp ? BIT(to) : general(word, 0);
    uint64_t distance = (uint64_t)signed_field(word, 5, 19) * 4 + field(word, 29, 2);
    if (group < 2)
        effect->formed = word >> 31 ? (address / 4096 + distance) * 4096 : address + distance;
}

static void describe_with_registers(uint32_t word, Effect *effect) {
    if ((word & 0xffe0ffe0) == 0xaa0003e0 && general(word, 0) && general(word, 16))
        effect_add_move(effect, MOVE_ADD, field(word, 0, 5), field(word, 16, 5), 0);
    else if ((word & 0x3fe00000) == 0x0b200000) /* extended, and so it may write sp */
        effect->clobbered = BIT(field(word, 0, 5));
    else if ((word & 0x1fe00000) != 0x1a400000) /* a comparison has flags in that place */
        effect->clobbered = general(word, 0);
}

static void transfer(uint32_t word, unsigned lowest, int64_t offset, Effect *effect) {
    unsigned reg = general(word, lowest) ? field(word, lowest, 5) : NO_REGISTER;
    bool loads = field(word, 22, 1);
    if (!loads || reg != NO_REGISTER)
        effect_add_move(effect, loads ? MOVE_LOAD : MOVE_STORE, reg, field(word, 5, 5), offset);
}

/* Mode 1 moves the base afterwards, and 3 beforehand. */
static void move_base(uint32_t word, unsigned mode, int64_t offset, Effect *effect) {
    if (mode % 2)
        effect_add_move(effect, MOVE_ADD, field(word, 5, 5), field(word, 5, 5), offset);
}

static void describe_pair(uint32_t word, Effect *effect) {
    unsigned mode = field(word, 23, 2), kind = word >> 30;
    bool is_vector = field(word, 26, 1), loads = field(word, 22, 1);
    int64_t offset = signed_field(word, 15, 7) * (is_vector             ? 4 << kind
                                                  : kind == 1 && !loads ? 16
                                                                        : 4 << kind / 2);
    int64_t at = mode == 1 ? 0 : offset;
    if (!is_vector && kind == 2) {
        bool base_first = field(word, 0, 5) == field(word, 5, 5);
        transfer(word, base_first ? 10 : 0, base_first ? at + 8 : at, effect);
        transfer(word, base_first ? 0 : 10, base_first ? at : at + 8, effect);
    } else if (!is_vector && loads) {
        effect->clobbered = general(word, 0) | general(word, 10);
    }
    move_base(word, mode, offset, effect);
}

static void describe_single(uint32_t word, Effect *effect) {
    bool is_scaled = field(word, 24, 1), is_vector = field(word, 26, 1);
    unsigned mode = is_scaled ? 0 : field(word, 10, 2);
    if (!is_scaled && field(word, 21, 1)) { /* indexed, atomic or authenticated */
        bool writes = !is_vector && (mode != 2 || field(word, 22, 2) != 0);
        effect->clobbered = (writes ? general(word, 0) : 0) | (mode == 3) * BIT(field(word, 5, 5));
        return;
    }
    int64_t offset = is_scaled ? (int64_t)field(word, 10, 12) * 8 : signed_field(word, 12, 9);
    if (!is_vector && word >> 30 == 3 && !field(word, 23, 1))
        transfer(word, 0, mode == 1 ? 0 : offset, effect);
    else if (!is_vector && word >> 30 != 3 && field(word, 22, 2) != 0)
        effect->clobbered = general(word, 0);
    move_base(word, mode, offset, effect);
}

static void describe_memory(uint32_t word, Effect *effect) {
    unsigned group = field(word, 28, 2);
    if (group == 2)
        describe_pair(word, effect);
    else if (group == 3)
        describe_single(word, effect);
    else if (field(word, 26, 1)) /* vectors, which may move the base */
        effect->clobbered = group == 0 && field(word, 23, 1) ? BIT(field(word, 5, 5)) : 0;
    else if (group == 0) /* exclusive or ordered */
        effect->clobbered = general(word, 0) | general(word, 10) | general(word, 16);
    else
        effect->clobbered = general(word, 0);
}

/* The few vector and floating-point instructions that write a general register. */
static void describe_vector(uint32_t word, Effect *effect) {
    bool converts = (word & 0x5f20fc00) == 0x1e200000 && !(BIT(field(word, 16, 3)) & 0x8c);
    if (converts || (word & 0x5f3e0000) == 0x1e180000 || (word & 0xbfe0ec00) == 0x0e002c00 ||
        (word & 0xff20e000) == 0x0420e000)
        effect->clobbered = general(word, 0);
    else if ((word & 0xff20f000) == 0x04205000) /* adds a multiple of the vector's length */
        effect->clobbered = BIT(field(word, 0, 5));
}

static Effect decode(const uint8_t *bytes, size_t size, uint64_t address) {
    uint32_t word = 0;
    if (size < sizeof word || address % sizeof word != 0)
        return (Effect){.flow = FLOW_TRAP, .size = 1};
    memcpy(&word, bytes, sizeof word);
    Effect effect = {.size = sizeof word};
    if (word >> 16 == 0)
        effect.flow = FLOW_TRAP;
    else if (field(word, 26, 3) == 5)
        describe_control(word, address, &effect);
    else if (field(word, 26, 3) == 4)
        describe_with_constant(word, address, &effect);
    else if (field(word, 25, 3) == 5)
        describe_with_registers(word, &effect);
    else if (field(word, 27, 1) && !field(word, 25, 1))
        describe_memory(word, &effect);
    else
        describe_vector(word, &effect);
    return effect;
}

const InstructionSet instruction_set_arm64 = {decode, SP, FP, LINK, 0x3ff80000};
