#include "lib/symbols/dwarf_input.h"
#include "lib/unwind/effect.h"

#define INSTRUCTION_MAX_BYTES 15
#define BIT(number) (UINT32_C(1) << (number))

enum {
    AX,
    DX,
    CX,
    BX,
    SI,
    DI,
    BP,
    SP,
    R11 = 11
};

/* What instructions write without naming it. */
#define IMPLIED (BIT(AX) | BIT(DX) | BIT(CX) | BIT(SI) | BIT(DI))

/* An instruction's fields. Registers have the numbers of the encoding. */
typedef struct {
    unsigned map, opcode; /* map 1 follows 0F, 2 follows 0F 38, and 3 follows 0F 3A */
    unsigned rex;         /* its bits, from whichever prefix has them */
    bool has_rex, is_vex, short_operand, short_address, has_segment, has_f3;
    unsigned reg, rm, vex_register;
    bool rm_is_register, rm_is_plain, rm_is_relative; /* plain memory is rm + displacement */
    int64_t displacement, immediate;
} Fields;

static unsigned dwarf_number(unsigned encoded) {
    static const uint8_t first[] = {AX, CX, DX, BX, SP, BP, SI, DI};
    return encoded < 8 ? first[encoded] : encoded;
}

static int64_t take_signed(Input *in, size_t size) {
    uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
    return (int64_t)((take_fixed(in, size) ^ sign) - sign);
}

static void read_vex(Input *in, unsigned escape, Fields *fields) {
    unsigned first = take_fixed(in, 1), last = escape == 0xc5 ? first : take_fixed(in, 1);
    take(in, escape == 0x62);
    fields->is_vex = fields->has_rex = true;
    fields->map = escape == 0xc5 ? 1 : first & (escape == 0x62 ? 7 : 31);
    fields->rex = ~first >> 5 & (escape == 0xc5 ? 4 : 7);
    fields->vex_register = ~last >> 3 & 15;
    fields->has_f3 = (last & 3) == 2;
    in->failed |= fields->map == 0 || fields->map == 4 || fields->map > 6;
}

static void read_opcode(Input *in, Fields *fields) {
    unsigned byte = take_fixed(in, 1);
    for (; byte && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", (int)byte);
         byte = take_fixed(in, 1)) {
        fields->has_segment |= byte == 0x64 || byte == 0x65;
        fields->short_operand |= byte == 0x66;
        fields->short_address |= byte == 0x67;
        fields->has_f3 |= byte == 0xf3;
    }
    for (; byte >> 4 == 4; byte = take_fixed(in, 1)) {
        fields->has_rex = true;
        fields->rex = byte & 15;
    }
    fields->short_operand &= !(fields->rex & 8);
    if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
        read_vex(in, byte, fields);
        byte = take_fixed(in, 1);
    } else if (byte == 0x0f) {
        byte = take_fixed(in, 1);
        fields->map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
        byte = fields->map > 1 ? take_fixed(in, 1) : byte;
    }
    fields->opcode = byte;
}

static void read_modrm(Input *in, Fields *fields) {
    unsigned byte = take_fixed(in, 1), mode = byte >> 6, base = byte & 7;
    fields->reg = (byte >> 3 & 7) | (fields->rex & 4) << 1;
    fields->rm_is_register = mode == 3;
    fields->rm_is_relative = mode == 0 && base == 5;
    bool indexed = false;
    if (mode != 3 && base == 4) {
        unsigned sib = take_fixed(in, 1);
        indexed = (sib >> 3 & 7) != 4 || (fields->rex & 2);
        base = sib & 7;
    }
    bool has_base = mode != 0 || base != 5;
    fields->rm = base | (fields->rex & 1) << 3;
    fields->rm_is_plain =
        mode != 3 && has_base && !indexed && !fields->has_segment && !fields->short_address;
    fields->displacement = take_signed(in, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
}

/* What follows each opcode of maps 0 and 1. m: a ModRM byte. M, Z: that, and an immediate as for 1
 * or z. t: that, and an immediate if it is a test. A digit: an immediate of that size. z, v: one of
 * the operand's size, up to 4 or 8 bytes. a: an address. x: the opcode never goes on to the next.
 */
static const char layouts[2][16][17] = {
    {"mmmm1zxxmmmm1zxx", "mmmm1zxxmmmm1zxx", "mmmm1zxxmmmm1zxx", "mmmm1zxxmmmm1zxx",
     "xxxxxxxxxxxxxxxx", "0000000000000000", "xxxmxxxxzZ1M0000", "1111111111111111",
     "MZxMmmmmmmmmmmmm", "0000000000x00000", "aaaa00001z000000", "11111111vvvvvvvv",
     "MM20xxMZ30xxx1xx", "mmmmxxx0mmmmmmmm", "1111111144x10000", "xxxxx0tt000000mm"},
    {"mmmmx00x00xxxm0M", "mmmmmmmmmmmmmmmm", "mmmmxxxxmmmmmmmm", "0000xxx0xxxxxxxx",
     "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "MMMMmmm0mmmmmmmm",
     "4444444444444444", "mmmmmmmmmmmmmmmm", "xx0mMmxxxxxmMmmm", "mmmmmmmmmxMmmmmm",
     "mmMmMMMm00000000", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmx"},
};

static void read_operands(Input *in, Fields *fields) {
    int layout = fields->map < 2    ? layouts[fields->map][fields->opcode / 16][fields->opcode % 16]
                 : fields->map == 3 ? 'M'
                                    : 'm';
    in->failed |= layout == 'x';
    if (strchr("mMZt", layout))
        read_modrm(in, fields);
    if (layout == 't' && fields->reg % 8 < 2)
        layout = fields->opcode == 0xf6 ? '1' : 'z';
    size_t size = layout >= '0' && layout <= '4' ? (size_t)(layout - '0') : layout == 'M';
    if (layout == 'a')
        size = fields->short_address ? 4 : 8;
    else if (strchr("zZv", layout))
        size = layout == 'v' && (fields->rex & 8) ? 8 : fields->short_operand ? 2 : 4;
    fields->immediate = take_signed(in, size);
}

/* Without a REX prefix, the byte registers 4 to 7 are parts of the first four. */
static uint32_t written(const Fields *fields, unsigned encoded, bool is_byte) {
    return BIT(dwarf_number(is_byte && !fields->has_rex ? encoded % 4 : encoded));
}

static uint32_t rm_written(const Fields *fields, bool is_byte) {
    return fields->rm_is_register ? written(fields, fields->rm, is_byte) : 0;
}

static unsigned register_in_opcode(const Fields *fields) {
    return fields->opcode % 8 | (fields->rex & 1) << 3;
}

static uint32_t clobbered_in_map_0(const Fields *fields) {
    unsigned opcode = fields->opcode, extension = fields->reg % 8;
    bool is_byte = opcode % 2 == 0;
    uint32_t reg = written(fields, fields->reg, is_byte), rm = rm_written(fields, is_byte);
    switch (opcode) {
    case 0x00 ... 0x37:
        return opcode & 4 ? BIT(AX) : opcode & 2 ? reg : rm;
    case 0x63:
    case 0x69:
    case 0x6b:
    case 0x8a ... 0x8b:
    case 0x8d:
        return reg;
    case 0x80 ... 0x83:
        return extension == 7 ? 0 : rm;
    case 0x86 ... 0x87:
        return reg | rm;
    case 0x88 ... 0x89:
    case 0xc0 ... 0xc1:
    case 0xd0 ... 0xd3:
    case 0xfe ... 0xff:
        return rm;
    case 0xc6 ... 0xc7:
        return extension == 7 ? BIT(AX) : rm;
    case 0x8c:
        return rm_written(fields, false);
    case 0x90 ... 0x97:
        return BIT(AX) | written(fields, register_in_opcode(fields), false);
    case 0xb0 ... 0xbf:
        return written(fields, register_in_opcode(fields), opcode < 0xb8);
    case 0xf6 ... 0xf7:
        return extension >= 4 ? IMPLIED : extension >= 2 ? rm : 0;
    case 0x6c ... 0x6f:
    case 0x98 ... 0xaf:
    case 0xcd:
    case 0xd7:
    case 0xdf ... 0xef:
        return IMPLIED;
    case 0x50 ... 0x5f: /* of two bytes */
    case 0x68:
    case 0x6a:
    case 0x8f:
    case 0xc8 ... 0xc9:
        return UINT32_MAX;
    default:
        return 0;
    }
}

static uint32_t clobbered_in_map_1(const Fields *fields) {
    uint32_t reg = written(fields, fields->reg, false), rm = rm_written(fields, false);
    switch (fields->opcode) {
    case 0x02 ... 0x03:
    case 0x2c ... 0x2d:
    case 0x50:
    case 0x78 ... 0x79:
    case 0xaf:
    case 0xb6 ... 0xb8:
    case 0xbc ... 0xbf:
    case 0xc5:
    case 0xd7:
        return reg;
    case 0x40 ... 0x4f:
        return fields->is_vex ? 0 : reg;
    case 0x90 ... 0x9f:
        return !fields->is_vex ? rm_written(fields, true) : fields->opcode == 0x93 ? reg : 0;
    case 0x7e:
        return fields->has_f3 ? 0 : rm;
    case 0x1e:
    case 0xae:
        return fields->has_f3 && fields->reg % 8 < 2 ? rm : 0;
    case 0xa4 ... 0xa5:
    case 0xab ... 0xad:
    case 0xb3:
    case 0xbb:
        return rm;
    case 0xba:
        return fields->reg % 8 > 4 ? rm : 0;
    case 0xc0 ... 0xc1:
        return reg | rm;
    case 0xb0 ... 0xb1:
    case 0xc7:
        return rm | IMPLIED;
    case 0xc8 ... 0xcf:
        return written(fields, register_in_opcode(fields), false);
    case 0x00 ... 0x01:
    case 0x05:
    case 0x31 ... 0x37:
        return IMPLIED | BIT(R11);
    case 0xa2:
        return IMPLIED | BIT(BX);
    default:
        return 0;
    }
}

static uint32_t clobbered(const Fields *fields) {
    unsigned opcode = fields->opcode;
    uint32_t reg = written(fields, fields->reg, false);
    uint32_t third = fields->is_vex ? written(fields, fields->vex_register, false) : 0;
    if (fields->map < 2)
        return fields->map == 0 ? clobbered_in_map_0(fields) : clobbered_in_map_1(fields);
    if (fields->map == 2)
        return opcode == 0xf3 ? third : opcode == 0xf6 ? reg | third : opcode >= 0xf0 ? reg : 0;
    if (fields->map == 3 && opcode >= 0x14 && opcode <= 0x17)
        return rm_written(fields, false);
    return fields->map != 3 ? 0 : opcode == 0xf0 ? reg : opcode / 4 == 0x60 / 4 ? BIT(CX) : 0;
}

static bool describe_flow(const Fields *fields, uint64_t next, Effect *effect) {
    unsigned extension = fields->reg % 8;
    bool is_direct = false;
    switch (fields->is_vex ? UINT32_MAX : fields->map << 8 | fields->opcode) {
    case 0xe0 ... 0xe2:
        effect->clobbered = BIT(CX);
        __attribute__((fallthrough));
    case 0xe3:
    case 0x70 ... 0x7f:
    case 0x180 ... 0x18f:
        effect->flow = FLOW_BRANCH;
        is_direct = true;
        break;
    case 0xe8:
    case 0xe9:
    case 0xeb:
        effect->flow = fields->opcode == 0xe8 ? FLOW_CALL : FLOW_JUMP;
        is_direct = true;
        break;
    case 0xc2:
    case 0xc3:
        effect->flow = FLOW_RETURN;
        effect->extra_popped = (uint16_t)fields->immediate;
        break;
    case 0xff:
        effect->flow = extension == 2                    ? FLOW_CALL
                       : extension < 2 || extension == 6 ? FLOW_NEXT
                                                         : FLOW_JUMP;
        break;
    case 0x90:
    case 0x11f:
        effect->flow = fields->opcode == 0x90 && (fields->rex & 1) ? FLOW_NEXT : FLOW_NOP;
        break;
    default:
        break;
    }
    effect->target = is_direct ? next + (uint64_t)fields->immediate : 0;
    /* A call of the next instruction only pushes its address. */
    if (effect->flow == FLOW_CALL && effect->target == next) {
        effect->flow = FLOW_NEXT;
        effect_add_move(effect, MOVE_ADD, SP, SP, -8);
    }
    return effect->flow != FLOW_NEXT || effect->n_moves > 0;
}

static void push(Effect *effect, unsigned reg) {
    effect_add_move(effect, MOVE_STORE, reg, SP, -8);
    effect_add_move(effect, MOVE_ADD, SP, SP, -8);
}

static void pop(Effect *effect, unsigned reg) {
    if (reg != NO_REGISTER)
        effect_add_move(effect, MOVE_LOAD, reg, SP, 0);
    if (reg != SP)
        effect_add_move(effect, MOVE_ADD, SP, SP, 8);
}

static void describe_stack_operation(const Fields *fields, Effect *effect) {
    unsigned opcode = fields->opcode;
    if (opcode / 8 == 0x50 / 8) {
        push(effect, dwarf_number(register_in_opcode(fields)));
    } else if (opcode / 8 == 0x58 / 8) {
        pop(effect, dwarf_number(register_in_opcode(fields)));
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               (opcode == 0xff && fields->reg % 8 == 6)) {
        push(effect, NO_REGISTER);
    } else if (opcode == 0x9d || (opcode == 0x8f && fields->reg % 8 == 0)) {
        pop(effect, fields->rm_is_register ? dwarf_number(fields->rm) : NO_REGISTER);
    } else if (opcode == 0xc9) {
        effect_add_move(effect, MOVE_ADD, SP, BP, 0);
        pop(effect, BP);
    }
}

/* For operands of 64 bits. */
static void describe_move(const Fields *fields, Effect *effect) {
    unsigned opcode = fields->opcode, reg = dwarf_number(fields->reg);
    unsigned rm = dwarf_number(fields->rm), extension = fields->reg % 8;
    bool with_constant = (opcode == 0x81 || opcode == 0x83) && fields->immediate != INT32_MIN;
    if (fields->rm_is_plain && (opcode == 0x89 || opcode == 0x8b || opcode == 0x8d))
        effect_add_move(effect,
                        opcode == 0x89   ? MOVE_STORE
                        : opcode == 0x8b ? MOVE_LOAD
                                         : MOVE_ADD,
                        reg, rm, fields->displacement);
    else if (fields->rm_is_register && (opcode == 0x89 || opcode == 0x8b))
        effect_add_move(effect, MOVE_ADD, opcode == 0x89 ? rm : reg, opcode == 0x89 ? reg : rm, 0);
    else if (fields->rm_is_register && with_constant && (extension == 0 || extension == 5))
        effect_add_move(effect, MOVE_ADD, rm, rm,
                        extension == 0 ? fields->immediate : -fields->immediate);
}

static Effect decode(const uint8_t *bytes, size_t size, uint64_t address) {
    Input in = {bytes, bytes + (size < INSTRUCTION_MAX_BYTES ? size : INSTRUCTION_MAX_BYTES),
                false};
    Fields fields = {0};
    read_opcode(&in, &fields);
    read_operands(&in, &fields);
    Effect effect = {.size = in.at - bytes};
    /* Zeros would be an addition that no program makes, and 8F may begin AMD's XOP. */
    bool is_zeros = effect.size == 2 && bytes[0] == 0 && bytes[1] == 0;
    if (in.failed || is_zeros || (fields.map == 0 && fields.opcode == 0x8f && fields.reg % 8 != 0))
        return (Effect){.flow = FLOW_TRAP, .size = is_zeros ? 1 : effect.size};
    if (describe_flow(&fields, address + effect.size, &effect))
        return effect;
    if (fields.map == 0 && !fields.short_operand)
        describe_stack_operation(&fields, &effect);
    if (fields.map == 0 && (fields.rex & 8))
        describe_move(&fields, &effect);
    if (effect.n_moves == 0)
        effect.clobbered = clobbered(&fields);
    if (fields.map == 0 && fields.opcode == 0x8d && fields.rm_is_relative)
        effect.formed = address + effect.size + (uint64_t)fields.displacement;
    return effect;
}

const InstructionSet instruction_set_x86_64 = {decode, SP, BP, NO_REGISTER,
                                               BIT(BX) | BIT(BP) | 0xf000};
