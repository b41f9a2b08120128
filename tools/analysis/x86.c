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

/* Operands are read from the text, which is in AT&T syntax. */
static const char *text_at(const Instructions *instructions, int index) {
    return instruction_at(instructions, index)->text;
}

/* The 0x401000 of "jmp *0x401000(,%rax,8)" or "mov 0x401000(,%rax,8),%rax"; else 0. */
static uint64_t absolute_table(const char *text) {
    const char *number = strstr(text, "0x");
    char *end = NULL;
    uint64_t address = number ? g_ascii_strtoull(number, &end, 16) : 0;
    return end && g_str_has_prefix(end, "(,%") && strstr(end, ",8)") ? address : 0;
}

/* What the nearest "lea TABLE(%rip),REGISTER" before `from` loads. It may be far off, where it was
 * taken out of a loop, and then the loop may even come first. */
static uint64_t loaded_address(const Instructions *instructions, int from, const char *name) {
    g_autofree char *operands = g_strdup_printf("(%%rip),%s ", name);
    int n = (int)instructions->all->len;
    for (int back = 1; back < n; back++) {
        const Instruction *lea = instruction_at(instructions, (from - back + n) % n);
        if (lea->target && g_str_has_prefix(lea->text, "lea ") && strstr(lea->text, operands))
            return lea->target;
    }
    return 0;
}

/* Position-independent code adds an entry to the address of its table: "add %rdx,%rax". */
static uint64_t relative_table(const Instructions *instructions, int add, const char *target) {
    const char *text = text_at(instructions, add), *comma = strchr(text, ',');
    if (!g_str_has_prefix(text, "add ") || !comma || !g_str_equal(comma + 1, target))
        return 0;
    text += strlen("add ");
    g_autofree char *base = g_strndup(text, comma - text);
    return loaded_address(instructions, add, g_strchug(base));
}

/* "cmp $0x5,%eax", then "ja". */
static uint64_t checked_entries(const Instructions *instructions, int jump) {
    int at = jump - 1, first = MAX(jump - JUMP_SEQUENCE, 0);
    while (at > first && instruction_at(instructions, at)->flow == FLOW_NEXT)
        at--;
    if (!g_str_has_prefix(text_at(instructions, at), "ja "))
        return 0;
    while (--at >= first) {
        const char *text = text_at(instructions, at), *limit = strstr(text, " $0x");
        if (g_str_has_prefix(text, "cmp") || g_str_has_prefix(text, "sub"))
            return limit ? g_ascii_strtoull(limit + strlen(" $"), NULL, 16) + 1 : 0;
    }
    return 0;
}

bool x86_find_table(const Instructions *instructions, int jump, JumpTable *table) {
    const char *star = strchr(text_at(instructions, jump), '*');
    if (!star || jump == 0)
        return false;
    uint64_t absolute = absolute_table(star), relative = 0;
    for (int at = jump - 1;
         star[1] == '%' && !absolute && !relative && at >= MAX(jump - JUMP_SEQUENCE, 0) &&
         instruction_at(instructions, at)->flow == FLOW_NEXT;
         at--) {
        const char *text = text_at(instructions, at);
        absolute = g_str_has_prefix(text, "mov ") ? absolute_table(text) : 0;
        relative = relative_table(instructions, at, star + 1);
    }
    *table = (JumpTable){.address = absolute ?: relative,
                         .base = relative,
                         .entry_size = absolute ? 8 : 4,
                         .is_signed = true,
                         .n_entries = checked_entries(instructions, jump)};
    return table->address != 0;
}

bool x86_leaves(const Instruction *instruction) {
    const char *text = instruction->text;
    return g_str_has_prefix(text, "pop") || g_str_has_prefix(text, "leave") ||
           g_str_has_suffix(text, ",%rsp") ||
           (instruction->flow == FLOW_COMPUTED && instruction->target);
}
