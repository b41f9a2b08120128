#include "tools/analysis/machines.h"

static uint32_t field(uint32_t word, unsigned low, unsigned bits) {
    return word >> low & ((1U << bits) - 1);
}

static const struct {
    uint32_t mask, value;
    Flow flow;
    unsigned low, bits; /* of the distance to the target, in words */
} encodings[] = {
    {0xfc000000, 0x14000000, FLOW_JUMP, 0, 26},    /* b */
    {0xfc000000, 0x94000000, FLOW_CALL, 0, 26},    /* bl */
    {0xff000000, 0x54000000, FLOW_BRANCH, 5, 19},  /* b.cond */
    {0x7e000000, 0x34000000, FLOW_BRANCH, 5, 19},  /* cbz, cbnz */
    {0x7e000000, 0x36000000, FLOW_BRANCH, 5, 14},  /* tbz, tbnz */
    {0xfefff000, 0xd61f0000, FLOW_COMPUTED, 0, 0}, /* br, signed or not */
    {0xfffff000, 0xd65f0000, FLOW_RETURN, 0, 0},   /* ret, signed or not */
    {0xffe0001f, 0xd4200000, FLOW_TRAP, 0, 0},     /* brk */
    {0xffff0000, 0x00000000, FLOW_TRAP, 0, 0},     /* udf */
    {0xffffffff, 0xd503201f, FLOW_PADDING, 0, 0},  /* nop */
};

void arm64_classify(Instruction *instruction, const uint8_t *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    word = instruction->word = GUINT32_FROM_LE(word);
    instruction->target = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(encodings); i++) {
        if ((word & encodings[i].mask) != encodings[i].value)
            continue;
        unsigned bits = encodings[i].bits;
        instruction->flow = encodings[i].flow;
        if (bits)
            instruction->target =
                instruction->address + 4 * sign_extend(field(word, encodings[i].low, bits), bits);
        return;
    }
}
