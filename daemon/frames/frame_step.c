#include "daemon/frames/frame_step.h"

#include "kernel-interface/records/registers.h"
#include "kernel-interface/records/sample_parts.h"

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

void frame_step_begin(FrameStep *step, const SampleStack *stack, SampleMode mode) {
    step->registers[CFI_PC] = registers_unpack(stack->registers, step->registers);
    step->registers[CFI_CFA] = 0;
    step->interrupted = mode == MODE_USER || !registers_after_system_call(stack->registers);
    step->after_call = step->sp_unknown = step->on_chain = false;
    step->bytes = stack->bytes;
    step->start = step->registers[CFI_SP] - stack->n_below;
    step->size = stack->n_bytes;
    step->outer = stack->outer;
    step->chain = stack->n_user > 1 ? stack->user + 1 : NULL;
    step->chain_length = stack->n_user > 1 ? stack->n_user - 1 : 0;
    step->chain_record = step->registers[CFI_FP];
}

static bool load_from(StackPiece piece, uint64_t address, uint64_t *value) {
    uint64_t at = address - piece.start;
    if (at >= piece.size || piece.size - at < sizeof *value)
        return false;
    memcpy(value, piece.bytes + at, sizeof *value);
    return *value != STACK_HOLE;
}

static bool load(const FrameStep *step, uint64_t address, uint64_t *value) {
    return load_from((StackPiece){step->bytes, step->start, step->size}, address, value) ||
           load_from(step->outer, address, value);
}

static bool evaluate(const FrameStep *step, const CfiStep *operation, uint64_t *value) {
    uint64_t address = step->registers[operation->base] + (uint64_t)operation->offset;
    if (!operation->load) {
        *value = address;
        return true;
    }
    if (!load(step, address, value))
        return false;
    *value += (uint64_t)operation->addend;
    return true;
}

/* Where the stack pointer is not known, the frame pointer is, and it points at its saved self. */
static StepResult find_cfa(FrameStep *step, const CfiRule *rule) {
    uint64_t *cfa = &step->registers[CFI_CFA];
    if (!step->sp_unknown || rule->steps[0].base != CFI_SP)
        return evaluate(step, &rule->steps[0], cfa) ? STEP_ON : STEP_CUT;
    for (const CfiStep *operation = rule->steps + 1; operation < rule->steps + rule->n_steps;
         operation++) {
        if (rule->kind != CFI_SIGNAL && operation->target == CFI_FP && operation->base == CFI_CFA) {
            *cfa = step->registers[CFI_FP] - (uint64_t)operation->offset;
            return STEP_ON;
        }
    }
    return STEP_FAILED;
}

static StepResult arrive(FrameStep *step, uint64_t pc, bool interrupted) {
    step->registers[CFI_PC] = pc & CODE_ADDRESS_MASK;
    step->interrupted = interrupted;
    step->after_call = !interrupted;
    return pc == 0 ? STEP_ROOT : STEP_ON;
}

/* Nearly every rule says only that registers were pushed. The lowest place is put first. */
void frame_step_prepare_rule(CfiRule *rule) {
    if (rule->kind != CFI_CALL || rule->steps[0].load || rule->n_steps < 2)
        return;
    CfiStep *lowest = &rule->steps[1];
    for (CfiStep *operation = rule->steps + 1; operation < rule->steps + rule->n_steps;
         operation++) {
        if (operation->base != CFI_CFA || !operation->load || operation->addend != 0 ||
            operation->offset > -8 || operation->target == CFI_SP ||
            operation->target >= CFI_REGISTERS)
            return;
        lowest = operation->offset < lowest->offset ? operation : lowest;
    }
    CfiStep first = rule->steps[1];
    rule->steps[1] = *lowest;
    *lowest = first;
    rule->kind = CFI_PUSHES;
}

/* False, with nothing changed, unless all that was pushed is in the snapshot. */
static bool pop_frame(FrameStep *step, const CfiRule *rule) {
    uint64_t *registers = step->registers;
    uint64_t cfa = registers[rule->steps[0].base] + (uint64_t)rule->steps[0].offset;
    uint64_t top = cfa - step->start;
    if (top > step->size || (int64_t)top + rule->steps[1].offset < 0 || cfa <= registers[CFI_SP] ||
        step->sp_unknown)
        return false;
    const uint8_t *end = step->bytes + top;
    for (uint32_t i = 1, n = rule->n_steps; i < n; i++)
        memcpy(&registers[rule->steps[i].target], end + rule->steps[i].offset, sizeof *registers);
    registers[CFI_SP] = registers[CFI_CFA] = cfa;
    return true;
}

static void pass_record(FrameStep *step, uint64_t next_record) {
    step->chain_record = next_record;
    step->chain += step->chain_length > 0;
    step->chain_length -= step->chain_length > 0;
}

/* Go may have the first record just below the stack pointer, and so outside the snapshot. On arm64
 * that is the frame's own. On x86-64 it is a spare one, which leads to the frame's own. */
static void pass_record_below(FrameStep *step, const CfiRule *rule) {
    if (step->chain_record < step->start &&
        step->chain_record == step->registers[CFI_SP] - RECORD_BELOW_BYTES && rule->has_record &&
        rule->n_steps > 0 && rule->steps[0].base == CFI_SP)
        pass_record(step, step->chain_record + (uint64_t)rule->steps[0].offset);
}

StepResult frame_step_by_rule(FrameStep *step, const CfiRule *rule) {
    pass_record_below(step, rule);
    if (rule->kind == CFI_PUSHES && pop_frame(step, rule))
        return arrive(step, step->registers[CFI_RETURN], false);
    if (rule->kind == CFI_ROOT ||
        (rule->kind == CFI_CLONE && !step->after_call && step->registers[CFI_RESULT] == 0))
        return STEP_ROOT;
    if (!cfi_kind_has_steps(rule->kind))
        return rule->kind == CFI_CUT ? STEP_CUT : STEP_FAILED;
    StepResult result = find_cfa(step, rule);
    if (result != STEP_ON)
        return result;

    /* Each step reads the registers as they were. */
    uint64_t *registers = step->registers, values[G_N_ELEMENTS(rule->steps)];
    for (uint32_t i = 1; i < rule->n_steps; i++) {
        const CfiStep *operation = &rule->steps[i];
        if (evaluate(step, operation, &values[i]))
            continue;
        /* In an epilogue, a register's place may be below the stack: it has been popped. */
        if (rule->kind == CFI_SIGNAL ||
            registers[operation->base] + (uint64_t)operation->offset >= step->start)
            return STEP_CUT;
        values[i] = registers[operation->target];
    }
    uint64_t old_sp = registers[CFI_SP], old_pc = registers[CFI_PC];
    unsigned pc_from = CFI_RETURN;
    registers[CFI_SP] = registers[CFI_CFA];
    for (uint32_t i = 1; i < rule->n_steps; i++) {
        registers[rule->steps[i].target] = values[i];
        pc_from = rule->steps[i].target == CFI_PC ? CFI_PC : pc_from;
    }

    bool stuck = registers[CFI_SP] == old_sp && (registers[pc_from] & CODE_ADDRESS_MASK) == old_pc;
    if (rule->kind != CFI_SIGNAL && (stuck || (registers[CFI_SP] < old_sp && !step->sp_unknown)))
        return STEP_FAILED;
    step->sp_unknown = false;
    return arrive(step, registers[pc_from], rule->kind == CFI_SIGNAL);
}

StepResult frame_step_by_frame_pointer(FrameStep *step, uint64_t code_start, uint64_t code_end) {
    uint64_t *registers = step->registers, frame = registers[CFI_FP];
    if (frame % 8 != 0 || frame - registers[CFI_SP] > FRAME_MAX_BYTES)
        return STEP_FAILED;
    uint64_t next_frame, return_address;
    if (!load(step, frame, &next_frame) || !load(step, frame + 8, &return_address))
        return STEP_CUT;

    /* A function that has made no frame still has its return address in the link register. Once it
     * has called another, that points back into its own code. */
    uint64_t link = registers[CFI_RETURN] & CODE_ADDRESS_MASK;
    step->sp_unknown = HAS_LINK_REGISTER;
    if (frame_step_has_link(step) && link != (return_address & CODE_ADDRESS_MASK) &&
        (link < code_start || link >= code_end))
        return arrive(step, link, false);

    registers[CFI_FP] = next_frame;
    registers[CFI_SP] = frame + 16; /* on arm64, no more than a lower bound */
    return arrive(step, return_address, false);
}

bool frame_step_owns_record(const FrameStep *step, const CfiRule *rule) {
    uint64_t cfa = 0;
    bool has_cfa = rule->n_steps > 0 && evaluate(step, &rule->steps[0], &cfa);
    for (uint32_t i = 1; rule->has_record && i < rule->n_steps; i++) {
        const CfiStep *operation = &rule->steps[i];
        uint64_t base = operation->base == CFI_CFA ? cfa : step->registers[operation->base];
        if (operation->target == CFI_FP && (has_cfa || operation->base != CFI_CFA))
            return (step->sp_unknown && step->after_call) ||
                   base + (uint64_t)operation->offset == step->registers[CFI_FP];
    }
    return false;
}

bool frame_step_has_link(const FrameStep *step) {
    return HAS_LINK_REGISTER && step->interrupted;
}

bool frame_step_link_is_ambiguous(const FrameStep *step, uint64_t code_start, uint64_t code_end) {
    uint64_t link = step->registers[CFI_RETURN] & CODE_ADDRESS_MASK, saved;
    return !load(step, step->registers[CFI_FP] + 8, &saved) ||
           (link != (saved & CODE_ADDRESS_MASK) && link >= code_start && link < code_end);
}

/* Follows the chain through the records that the snapshot has, up to the frame pointer's, or else
 * to the first that lies at or above `limit`. */
static void pass_records(FrameStep *step, uint64_t limit) {
    for (uint64_t next; step->chain_length > 0 && step->chain_record != step->registers[CFI_FP] &&
                        step->chain_record < limit && load(step, step->chain_record, &next);)
        pass_record(step, next);
}

StepResult frame_step_by_chain(FrameStep *step) {
    if (!step->on_chain)
        pass_records(step, UINT64_MAX);
    if (step->chain_length == 0 ||
        (!step->on_chain && step->chain_record != step->registers[CFI_FP]))
        return STEP_CUT;
    uint64_t return_address = *step->chain;
    step->on_chain = true;
    step->size = step->outer.size = 0;
    pass_record(step, 0);
    return arrive(step, return_address, false);
}

bool frame_step_read_word(const FrameStep *step, uint64_t address, uint64_t *word) {
    uint64_t value;
    if (!load(step, address, &value))
        return false;
    *word = value;
    return true;
}

const uint8_t *frame_step_bytes(const FrameStep *step, uint64_t address, uint64_t size) {
    const StackPiece pieces[] = {{step->bytes, step->start, step->size}, step->outer};
    for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++) {
        uint64_t at = address - pieces[i].start;
        if (at < pieces[i].size && size <= pieces[i].size - at)
            return pieces[i].bytes + at;
    }
    return NULL;
}

uint64_t frame_step_word_as_call(const FrameStep *step, uint64_t place) {
    uint64_t word = 0;
    load(step, step->start + place, &word);
    return (word & CODE_ADDRESS_MASK) - 1;
}

void frame_step_drop_passed(FrameStep *step) {
    uint64_t kept = step->registers[CFI_SP] - 8; /* Go on arm64 has a record there */
    pass_records(step, kept);
    if (!step->after_call)
        kept = MIN(kept, step->registers[CFI_SP] - RED_ZONE_BYTES);
    uint64_t passed = kept > step->start ? MIN(kept - step->start, step->size) : 0;
    step->start += passed;
    step->size -= passed;
    step->bytes = step->size ? step->bytes + passed : NULL;
}
