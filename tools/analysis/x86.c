#include "tools/analysis/machines.h"

static bool is_prefix(uint8_t byte, bool is_64_bit) {
    static const uint8_t legacy[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    return memchr(legacy, byte, sizeof legacy) || (is_64_bit && byte >> 4 == 4);
}

static Flow flow_of(uint8_t opcode, uint8_t next) {
    unsigned operation = next >> 3 & 7;
    switch (opcode) {
    case 0x70 ... 0x7f: /* jcc */
    case 0xe0 ... 0xe3: /* loop, jrcxz */
        return FLOW_BRANCH;
    case 0xe8:
        return FLOW_CALL;
    case 0xe9:
    case 0xeb:
        return FLOW_JUMP;
    case 0xc2:
    case 0xc3:
        return FLOW_RETURN;
    case 0xcc: /* int3 */
    case 0xf4: /* hlt */
        return FLOW_TRAP;
    case 0x90:
        return FLOW_PADDING;
    case 0xc7: /* xbegin */
        return next == 0xf8 ? FLOW_BRANCH : FLOW_NEXT;
    case 0xff:
        return operation == 4 ? FLOW_COMPUTED : FLOW_NEXT;
    case 0x0f: /* jcc, ud2, nop */
        return next >> 4 == 8 ? FLOW_BRANCH
               : next == 0x0b ? FLOW_TRAP
               : next == 0x1f ? FLOW_PADDING
                              : FLOW_NEXT;
    default:
        return FLOW_NEXT;
    }
}

void x86_classify(Instruction *instruction, const uint8_t *bytes, bool is_64_bit) {
    const uint8_t *last = bytes + instruction->size - 1;
    while (bytes < last && is_prefix(*bytes, is_64_bit))
        bytes++;
    instruction->flow = flow_of(bytes[0], bytes < last ? bytes[1] : 0);
}
