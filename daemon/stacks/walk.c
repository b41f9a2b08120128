#include "daemon/stacks/walk.h"

#include "kernel-interface/registers.h"

/* Further off than this, a frame pointer is taken for some other use of the register. */
#define FRAME_MAX_BYTES (8 << 20)

#if defined(__aarch64__)
#define HAS_LINK_REGISTER true
#define RECORD_BELOW_BYTES 8
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* the rest may be a signature */
#else
#define HAS_LINK_REGISTER false
#define RECORD_BELOW_BYTES 16
#define CODE_ADDRESS_MASK UINT64_MAX
#endif

void walk_begin(Walk *walk, const SampleStack *stack, SampleMode mode) {
    walk->registers[CFI_PC] = registers_unpack(stack->registers, walk->registers);
    walk->registers[CFI_CFA] = 0;
    walk->interrupted = mode == MODE_USER || !registers_after_system_call(stack->registers);
    walk->after_call = walk->sp_unknown = walk->on_chain = false;
    walk->bytes = stack->bytes;
    walk->start = walk->registers[CFI_SP];
    walk->size = stack->n_bytes;
    walk->chain = stack->n_user > 1 ? stack->user + 1 : NULL;
    walk->chain_length = stack->n_user > 1 ? stack->n_user - 1 : 0;
    walk->chain_record = walk->registers[CFI_FP];
}

static bool load(const Walk *walk, uint64_t address, uint64_t *value) {
    uint64_t at = address - walk->start;
    if (at >= walk->size || walk->size - at < sizeof *value)
        return false;
    memcpy(value, walk->bytes + at, sizeof *value);
    return true;
}

static bool evaluate(const Walk *walk, const CfiStep *step, uint64_t *value) {
    uint64_t address = walk->registers[step->base] + (uint64_t)step->offset;
    if (!step->load) {
        *value = address;
        return true;
    }
    if (!load(walk, address, value))
        return false;
    *value += (uint64_t)step->addend;
    return true;
}

/* Where the stack pointer is not known, the frame pointer is, and it points at its saved self. */
static WalkResult find_cfa(Walk *walk, const CfiRule *rule) {
    uint64_t *cfa = &walk->registers[CFI_CFA];
    if (!walk->sp_unknown || rule->steps[0].base != CFI_SP)
        return evaluate(walk, &rule->steps[0], cfa) ? WALK_ON : WALK_CUT;
    for (const CfiStep *step = rule->steps + 1; step < rule->steps + rule->n_steps; step++) {
        if (rule->kind != CFI_SIGNAL && step->target == CFI_FP && step->base == CFI_CFA) {
            *cfa = walk->registers[CFI_FP] - (uint64_t)step->offset;
            return WALK_ON;
        }
    }
    return WALK_FAILED;
}

static WalkResult arrive(Walk *walk, uint64_t pc, bool interrupted) {
    walk->registers[CFI_PC] = pc & CODE_ADDRESS_MASK;
    walk->interrupted = interrupted;
    walk->after_call = !interrupted;
    return pc == 0 ? WALK_ROOT : WALK_ON;
}

/* Nearly every rule says only that registers were pushed. The lowest place is put first. */
void walk_prepare_rule(CfiRule *rule) {
    if (rule->kind != CFI_CALL || rule->steps[0].load || rule->n_steps < 2)
        return;
    CfiStep *lowest = &rule->steps[1];
    for (CfiStep *step = rule->steps + 1; step < rule->steps + rule->n_steps; step++) {
        if (step->base != CFI_CFA || !step->load || step->addend != 0 || step->offset > -8 ||
            step->target == CFI_SP || step->target >= CFI_REGISTERS)
            return;
        lowest = step->offset < lowest->offset ? step : lowest;
    }
    CfiStep first = rule->steps[1];
    rule->steps[1] = *lowest;
    *lowest = first;
    rule->kind = CFI_PUSHES;
}

/* False, with nothing changed, unless all that was pushed is in the snapshot. */
static bool pop_frame(Walk *walk, const CfiRule *rule) {
    uint64_t *registers = walk->registers;
    uint64_t cfa = registers[rule->steps[0].base] + (uint64_t)rule->steps[0].offset;
    uint64_t top = cfa - walk->start;
    if (top > walk->size || (int64_t)top + rule->steps[1].offset < 0 || cfa <= registers[CFI_SP] ||
        walk->sp_unknown)
        return false;
    const uint8_t *end = walk->bytes + top;
    __builtin_prefetch(end + 256);
    for (uint32_t i = 1, n = rule->n_steps; i < n; i++)
        memcpy(&registers[rule->steps[i].target], end + rule->steps[i].offset, sizeof *registers);
    registers[CFI_SP] = registers[CFI_CFA] = cfa;
    return true;
}

static void pass_record(Walk *walk, uint64_t next_record) {
    walk->chain_record = next_record;
    walk->chain += walk->chain_length > 0;
    walk->chain_length -= walk->chain_length > 0;
}

/* Go may have the first record just below the stack pointer, and so outside the snapshot. On arm64
 * that is the frame's own. On x86-64 it is a spare one, which leads to the frame's own. */
static void pass_record_below(Walk *walk, const CfiRule *rule) {
    if (walk->chain_record < walk->start &&
        walk->chain_record == walk->registers[CFI_SP] - RECORD_BELOW_BYTES && rule->has_record &&
        rule->n_steps > 0 && rule->steps[0].base == CFI_SP)
        pass_record(walk, walk->chain_record + (uint64_t)rule->steps[0].offset);
}

WalkResult walk_by_rule(Walk *walk, const CfiRule *rule) {
    pass_record_below(walk, rule);
    if (rule->kind == CFI_PUSHES && pop_frame(walk, rule))
        return arrive(walk, walk->registers[CFI_RETURN], false);
    if (rule->kind == CFI_ROOT ||
        (rule->kind == CFI_CLONE && !walk->after_call && walk->registers[CFI_RESULT] == 0))
        return WALK_ROOT;
    if (!cfi_kind_has_steps(rule->kind))
        return rule->kind == CFI_CUT ? WALK_CUT : WALK_FAILED;
    WalkResult result = find_cfa(walk, rule);
    if (result != WALK_ON)
        return result;

    /* Each step reads the registers as they were. */
    uint64_t *registers = walk->registers, values[G_N_ELEMENTS(rule->steps)];
    for (uint32_t i = 1; i < rule->n_steps; i++) {
        const CfiStep *step = &rule->steps[i];
        if (evaluate(walk, step, &values[i]))
            continue;
        /* In an epilogue, a register's place may be below the stack: it has been popped. */
        if (rule->kind == CFI_SIGNAL ||
            registers[step->base] + (uint64_t)step->offset >= walk->start)
            return WALK_CUT;
        values[i] = registers[step->target];
    }
    uint64_t old_sp = registers[CFI_SP], old_pc = registers[CFI_PC];
    unsigned pc_from = CFI_RETURN;
    registers[CFI_SP] = registers[CFI_CFA];
    for (uint32_t i = 1; i < rule->n_steps; i++) {
        registers[rule->steps[i].target] = values[i];
        pc_from = rule->steps[i].target == CFI_PC ? CFI_PC : pc_from;
    }

    bool stuck = registers[CFI_SP] == old_sp && (registers[pc_from] & CODE_ADDRESS_MASK) == old_pc;
    if (rule->kind != CFI_SIGNAL && (stuck || (registers[CFI_SP] < old_sp && !walk->sp_unknown)))
        return WALK_FAILED;
    walk->sp_unknown = false;
    return arrive(walk, registers[pc_from], rule->kind == CFI_SIGNAL);
}

WalkResult walk_by_frame_pointer(Walk *walk, uint64_t code_start, uint64_t code_end) {
    uint64_t *registers = walk->registers, frame = registers[CFI_FP];
    if (frame % 8 != 0 || frame - registers[CFI_SP] > FRAME_MAX_BYTES)
        return WALK_FAILED;
    uint64_t next_frame, return_address;
    if (!load(walk, frame, &next_frame) || !load(walk, frame + 8, &return_address))
        return WALK_CUT;

    /* A function that has made no frame still has its return address in the link register. Once it
     * has called another, that points back into its own code. */
    uint64_t link = registers[CFI_RETURN] & CODE_ADDRESS_MASK;
    walk->sp_unknown = HAS_LINK_REGISTER;
    if (walk_has_link(walk) && link != (return_address & CODE_ADDRESS_MASK) &&
        (link < code_start || link >= code_end))
        return arrive(walk, link, false);

    registers[CFI_FP] = next_frame;
    registers[CFI_SP] = frame + 16; /* on arm64, no more than a lower bound */
    return arrive(walk, return_address, false);
}

bool walk_owns_record(const Walk *walk, const CfiRule *rule) {
    uint64_t cfa = 0;
    bool has_cfa = rule->n_steps > 0 && evaluate(walk, &rule->steps[0], &cfa);
    for (uint32_t i = 1; rule->has_record && i < rule->n_steps; i++) {
        const CfiStep *step = &rule->steps[i];
        uint64_t base = step->base == CFI_CFA ? cfa : walk->registers[step->base];
        if (step->target == CFI_FP && (has_cfa || step->base != CFI_CFA))
            return (walk->sp_unknown && walk->after_call) ||
                   base + (uint64_t)step->offset == walk->registers[CFI_FP];
    }
    return false;
}

bool walk_has_link(const Walk *walk) {
    return HAS_LINK_REGISTER && walk->interrupted;
}

bool walk_link_is_ambiguous(const Walk *walk, uint64_t code_start, uint64_t code_end) {
    uint64_t link = walk->registers[CFI_RETURN] & CODE_ADDRESS_MASK, saved;
    return !load(walk, walk->registers[CFI_FP] + 8, &saved) ||
           (link != (saved & CODE_ADDRESS_MASK) && link >= code_start && link < code_end);
}

/* Follows the chain through the records that the snapshot has, up to the frame pointer's, or else
 * to the first that lies at or above `limit`. */
static void pass_records(Walk *walk, uint64_t limit) {
    for (uint64_t next; walk->chain_length > 0 && walk->chain_record != walk->registers[CFI_FP] &&
                        walk->chain_record < limit && load(walk, walk->chain_record, &next);)
        pass_record(walk, next);
}

WalkResult walk_by_chain(Walk *walk) {
    if (!walk->on_chain)
        pass_records(walk, UINT64_MAX);
    if (walk->chain_length == 0 ||
        (!walk->on_chain && walk->chain_record != walk->registers[CFI_FP]))
        return WALK_CUT;
    uint64_t return_address = *walk->chain;
    walk->on_chain = true;
    walk->size = 0;
    pass_record(walk, 0);
    return arrive(walk, return_address, false);
}

uint64_t walk_word_as_call(const Walk *walk, uint64_t place) {
    uint64_t word = 0;
    load(walk, walk->start + place, &word);
    return (word & CODE_ADDRESS_MASK) - 1;
}

void walk_drop_passed(Walk *walk) {
    uint64_t kept = walk->registers[CFI_SP] - 8; /* Go on arm64 has a record there */
    pass_records(walk, kept);
    uint64_t passed = kept > walk->start ? MIN(kept - walk->start, walk->size) : 0;
    walk->start += passed;
    walk->size -= passed;
    walk->bytes = walk->size ? walk->bytes + passed : NULL;
}
