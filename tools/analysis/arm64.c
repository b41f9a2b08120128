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

#define IS_ADR(word) (((word)&0x9f000000) == 0x10000000)
#define IS_ADRP(word) (((word)&0x9f000000) == 0x90000000)
#define IS_ADD_IMMEDIATE(word) (((word)&0xffc00000) == 0x91000000)
#define IS_ADD_EXTENDED(word) (((word)&0xffe00000) == 0x8b200000)
#define IS_ADD_SHIFTED(word) (((word)&0xffe00000) == 0x8b000000)
#define IS_SUBS_IMMEDIATE(word) (((word)&0x7fc00000) == 0x71000000) /* cmp is one */
#define IS_INDEXED_LOAD(word) (((word)&0x3f200c00) == 0x38200800 && field(word, 22, 2))
#define IS_BRANCH_IF_HIGHER(word) (((word)&0xff00001f) == 0x54000008)
#define IS_LOAD_OF_FRAME_RECORD(word) (((word)&0xfe407fff) == 0xa8407bfd) /* ldp x29, x30, [sp] */
#define IS_BR_X16_OR_X17(word) (((word)&0xffffffdf) == 0xd61f0200)
#define DESTINATION(word) field(word, 0, 5)
#define SOURCE(word) field(word, 5, 5)

static uint64_t adr_result(const Instruction *instruction) {
    uint32_t word = instruction->word;
    uint64_t distance = sign_extend(field(word, 5, 19) << 2 | field(word, 29, 2), 21);
    return IS_ADRP(word) ? (instruction->address & ~0xfffULL) + (distance << 12)
                         : instruction->address + distance;
}

/* What the nearest adr, or adrp and add, before `from` put in a register. They may be far off,
 * where they were taken out of a loop, and then the loop may even come first. */
static uint64_t loaded_address(const Instructions *instructions, int from, uint32_t number) {
    int n = (int)instructions->all->len;
    uint64_t low_bits = 0;
    for (int back = 1; back < n; back++) {
        const Instruction *instruction = instruction_at(instructions, (from - back + n) % n);
        uint32_t word = instruction->word;
        if (DESTINATION(word) != number)
            continue;
        if (IS_ADR(word) || IS_ADRP(word))
            return adr_result(instruction) + low_bits;
        if (IS_ADD_IMMEDIATE(word)) {
            low_bits = field(word, 10, 12);
            number = SOURCE(word);
        }
    }
    return 0;
}

static uint64_t checked_entries(const Instructions *instructions, int jump) {
    int at = jump - 1, first = MAX(jump - JUMP_SEQUENCE, 0);
    while (at > first && instruction_at(instructions, at)->flow == FLOW_NEXT)
        at--;
    if (!IS_BRANCH_IF_HIGHER(instruction_at(instructions, at)->word))
        return 0;
    while (--at >= first) {
        uint32_t word = instruction_at(instructions, at)->word;
        if (IS_SUBS_IMMEDIATE(word))
            return field(word, 10, 12) + 1;
    }
    return 0;
}

/* A load of an entry, and then "add TARGET, BASE, ENTRY", which extends and shifts the entry. */
bool arm64_find_table(const Instructions *instructions, int jump, JumpTable *table) {
    uint32_t wanted = SOURCE(instruction_at(instructions, jump)->word);
    *table = (JumpTable){0};
    for (int at = jump - 1; at >= MAX(jump - JUMP_SEQUENCE, 0); at--) {
        uint32_t word = instruction_at(instructions, at)->word;
        if (DESTINATION(word) != wanted)
            continue;
        if (!table->base && (IS_ADD_EXTENDED(word) || IS_ADD_SHIFTED(word))) {
            table->base = loaded_address(instructions, at, SOURCE(word));
            table->is_signed = IS_ADD_EXTENDED(word) && field(word, 15, 1);
            table->shift = field(word, 10, 3);
            wanted = field(word, 16, 5);
        } else if (table->base && IS_INDEXED_LOAD(word)) {
            table->address = loaded_address(instructions, at, SOURCE(word));
            table->entry_size = 1U << field(word, 30, 2);
            table->is_signed |= field(word, 23, 1);
            table->n_entries = checked_entries(instructions, jump);
            break;
        }
    }
    return table->address != 0;
}

bool arm64_leaves(const Instruction *instruction) {
    return IS_LOAD_OF_FRAME_RECORD(instruction->word) || IS_BR_X16_OR_X17(instruction->word);
}
