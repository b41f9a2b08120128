#include "daemon/runtimes/jvm_frame.h"

#include "lib/base/order.h"

/* An interpreted frame's slots, in words below its frame pointer. */
enum {
    SLOT_SENDER_SP = 1,
    SLOT_METHOD = 3,
#if defined(__aarch64__)
    SLOT_POOL_CACHE = 7,
    SLOT_BYTECODE = 9,
    BYTECODE_REGISTER = 22,
#else
    SLOT_POOL_CACHE = 6,
    SLOT_BYTECODE = 8,
    BYTECODE_REGISTER = 13,
#endif
};

#define WORD sizeof(uint64_t)
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* on arm64 the rest may be a signature */

typedef struct {
    JvmLookup *lookup;
    const FrameStep *step;
    JvmCallee callee;
    JvmFrame *frame;
    CachedRegion *region;
    uint64_t pc, sp, fp;
} Visit;

static void name_frame(JvmFrame *frame, SliceFunction *function, uint32_t line) {
    frame->own = (CachedScope){function, line};
    frame->scopes = &frame->own;
    frame->n_scopes = 1;
}

/* On arm64 an interpreted callee takes over the unused end of an interpreted caller's frame, whose
 * stack pointer is then the lower. Such a caller needs none, so this keeps it from falling. */
static uint64_t sender_sp(uint64_t carried, uint64_t lowest) {
    return MAX(carried, lowest);
}

static StepResult follow_rule(const Visit *visit, const JvmRule *rule) {
    const FrameStep *step = visit->step;
    JvmFrame *frame = visit->frame;
    bool is_in_register = rule && rule->return_register != NO_REGISTER;
    if (!rule || rule->kind != JVM_RULE_FRAME || (rule->base != CFI_FP && rule->base != CFI_SP) ||
        (rule->base == CFI_SP && step->sp_unknown) ||
        (is_in_register && (!step->interrupted || rule->return_register >= CFI_REGISTERS)) ||
        (rule->sp_register != NO_REGISTER && rule->sp_register >= CFI_REGISTERS))
        return STEP_FAILED;
    uint64_t cfa = step->registers[rule->base] + (uint64_t)rule->cfa;
    frame->sp = rule->sp_register == NO_REGISTER
                    ? cfa
                    : sender_sp(step->registers[rule->sp_register], visit->sp + !step->interrupted);
    frame->fp = visit->fp;
    if (is_in_register)
        frame->pc = step->registers[rule->return_register];
    if (frame->sp < visit->sp + !step->interrupted && !step->sp_unknown)
        return STEP_FAILED;
    if ((!is_in_register &&
         !frame_step_read_word(step, cfa + (uint64_t)rule->saved_return, &frame->pc)) ||
        (rule->saved_fp != NOWHERE &&
         !frame_step_read_word(step, cfa + (uint64_t)rule->saved_fp, &frame->fp)))
        return STEP_CUT;
    return STEP_ON;
}

/* The frame ends that far above the register, with a frame record. */
static StepResult pop_record(const Visit *visit, uint8_t base, uint64_t size) {
    return follow_rule(visit, &(JvmRule){0, JVM_RULE_FRAME, base, NO_REGISTER, NO_REGISTER,
                                         (int32_t)size, -8, -16});
}

static uint32_t line_of(const CachedMethod *method, uint64_t bytecode) {
    uint64_t offset = bytecode - method->facts.bytecode_start;
    return offset < method->facts.bytecode_size
               ? jvm_line_at(method->lines, method->n_lines, offset)
               : 0;
}

/* The frame has two more pointers from the sample's moment, which the method must agree with. Its
 * own bytecode pointer is brought up to date only for calls. */
static void name_interpreted(const Visit *visit, const JvmRule *rule) {
    const FrameStep *step = visit->step;
    uint64_t address, pool_cache, bytecode;
    if (visit->fp - SLOT_BYTECODE * WORD < visit->sp && step->interrupted) {
        visit->frame->n_scopes = 0; /* it is still being built */
        return;
    }
    if (!frame_step_read_word(step, visit->fp - SLOT_METHOD * WORD, &address) ||
        !frame_step_read_word(step, visit->fp - SLOT_POOL_CACHE * WORD, &pool_cache) ||
        !frame_step_read_word(step, visit->fp - SLOT_BYTECODE * WORD, &bytecode))
        return;
    CachedMethod *method = jvm_lookup_method(visit->lookup, address);
    if (!method || pool_cache != method->facts.pool_cache ||
        (method->facts.bytecode_size > 0 &&
         bytecode - method->facts.bytecode_start >= method->facts.bytecode_size))
        return;
    method->has_run |= !visit->lookup->must_wait;
    bool has_register = rule->kind == JVM_RULE_BYTECODE && step->interrupted;
    bool has_slot = !step->interrupted;
    name_frame(visit->frame, method->function,
               has_register ? line_of(method, step->registers[BYTECODE_REGISTER])
               : has_slot   ? line_of(method, bytecode)
                            : 0);
    /* For a brief call of a stub or of the JVM, the slot is left as it was. */
    uint32_t line = line_of(method, step->registers[BYTECODE_REGISTER]);
    if (has_slot && visit->callee != JVM_CALLEE_METHOD && line != visit->frame->own.line)
        visit->frame->lacks_line = true;
}

static StepResult visit_interpreted(const Visit *visit) {
    const JvmRule *rule = jvm_lookup_rule(visit->lookup, visit->region, visit->pc);
    if (rule && rule->kind == JVM_RULE_FRAME) {
        visit->frame->n_scopes = 0; /* the time of a call and a return is the caller's */
        return visit->callee == JVM_CALLEE_METHOD ? STEP_FAILED : follow_rule(visit, rule);
    }
    if (!rule || rule->kind == JVM_RULE_NONE || visit->fp % WORD != 0)
        return STEP_FAILED;
    StepResult result = pop_record(visit, CFI_FP, 2 * WORD);
    if (result != STEP_FAILED)
        name_interpreted(visit, rule);
    if (result != STEP_ON)
        return result;
    uint64_t carried;
    if (!frame_step_read_word(visit->step, visit->fp - SLOT_SENDER_SP * WORD, &carried))
        return STEP_CUT;
    visit->frame->sp = sender_sp(carried, visit->frame->sp);
    return STEP_ON;
}

static void name_by_site(JvmFrame *frame, const CachedSite *site) {
    frame->scopes = site->scopes;
    frame->n_scopes = site->n_scopes;
}

/* At an instruction that is no site. */
static StepResult visit_between_sites(const Visit *visit) {
    const CachedRegion *region = visit->region;
    const JvmRule *rule = jvm_lookup_rule(visit->lookup, region, visit->pc);
    uint64_t offset = visit->pc - !visit->step->interrupted - region->facts.start;
    size_t n = COUNT_AT_MOST(region->spans, region->n_spans, offset, offset);
    const JvmSpan *span = n > 0 && region->spans[n - 1].site ? &region->spans[n - 1] : NULL;
    const CachedSite *site =
        span ? jvm_lookup_site(visit->lookup, region, region->facts.start + span->site) : NULL;
    name_frame(visit->frame, region->function, 0);
    if (site && site->n_scopes > 0) {
        name_by_site(visit->frame, site);
        visit->frame->lacks_line = !span->has_line;
    }
    return follow_rule(visit, rule);
}

/* To deoptimise a frame, the JVM makes it return to a handler, and keeps the true address in it. */
static StepResult visit_compiled(Visit *visit) {
    const JvmRegion *facts = &visit->region->facts;
    if (visit->step->interrupted)
        return visit_between_sites(visit);
    if (visit->pc == facts->deopt_handlers[0] || visit->pc == facts->deopt_handlers[1]) {
        if (!frame_step_read_word(visit->step, visit->sp + facts->original_pc_offset, &visit->pc))
            return STEP_CUT;
        if (visit->pc <= facts->start || visit->pc > facts->end)
            return STEP_FAILED;
    }
    const CachedSite *site = jvm_lookup_site(visit->lookup, visit->region, visit->pc);
    if (site && site->n_scopes == 0 && visit->callee != JVM_CALLEE_METHOD)
        return visit_between_sites(visit);
    if (site && site->n_scopes > 0)
        name_by_site(visit->frame, site);
    else if (!visit->lookup->must_wait)
        return STEP_FAILED;
    return pop_record(visit, CFI_SP, facts->frame_bytes);
}

static StepResult visit_stub(const Visit *visit) {
    const CachedRegion *region = visit->region;
    bool is_return = !visit->step->interrupted;
    name_frame(visit->frame, region->function, 0);
    if (is_return && visit->pc < region->facts.calls_end)
        return pop_record(visit, CFI_SP, region->facts.frame_bytes);
    return follow_rule(visit, jvm_lookup_rule(visit->lookup, region, visit->pc - is_return));
}

static StepResult visit_frame(Visit *visit) {
    const JvmLayout *layout = &visit->lookup->jvm->layout;
    JvmFrame *frame = visit->frame;
    bool is_return = !visit->step->interrupted;
    /* The frame pointer is then that of the frame which mounted the virtual thread. */
    if (is_return && visit->pc == layout->return_barrier) {
        frame->n_scopes = 0;
        frame->is_gap = true;
        return pop_record(visit, CFI_FP, 2 * WORD);
    }
    visit->region = jvm_lookup_region(visit->lookup, visit->pc, is_return);
    if (!visit->region)
        return STEP_FAILED;
    switch (visit->region->facts.kind) {
    case JVM_COMPILED:
        return visit_compiled(visit);
    case JVM_INTERPRETER:
        return visit_interpreted(visit);
    case JVM_NATIVE_WRAPPER:
        name_frame(frame, visit->region->function, 0);
        return follow_rule(visit, jvm_lookup_rule(visit->lookup, visit->region, visit->pc));
    default:
        frame->kind = JVM_CALLEE_STUB;
        return visit_stub(visit);
    }
}

void jvm_frame_describe(JvmLookup *lookup, const FrameStep *step, JvmCallee callee,
                        JvmFrame *frame) {
    const uint64_t *registers = step->registers;
    *frame = (JvmFrame){.kind = JVM_CALLEE_METHOD};
    name_frame(frame, slice_function_unnamed(LANGUAGE_JAVA), 0);
    Visit visit = {
        lookup, step, callee, frame, NULL, registers[CFI_PC], registers[CFI_SP], registers[CFI_FP]};
    frame->result = step->on_chain ? STEP_CUT : visit_frame(&visit);
    frame->pc &= CODE_ADDRESS_MASK;
    /* Native code calls a method only through a stub. */
    if (frame->result == STEP_ON && frame->kind == JVM_CALLEE_METHOD &&
        !jvm_has_code_at(&lookup->jvm->layout, frame->pc))
        frame->result = STEP_FAILED;
    if (frame->result == STEP_ON && visit.region && !lookup->must_wait)
        visit.region->ran_ns = MAX(visit.region->ran_ns, lookup->time_ns);
}

void jvm_frame_leave(const JvmFrame *frame, FrameStep *step) {
    step->registers[CFI_PC] = frame->pc;
    step->registers[CFI_SP] = step->registers[CFI_CFA] = frame->sp;
    step->registers[CFI_FP] = frame->fp;
    step->interrupted = step->sp_unknown = false;
    step->after_call = true;
}

static void guess_frame(JvmLookup *lookup, const FrameStep *step, uint64_t pc, uint64_t fp) {
    const JvmLayout *layout = &lookup->jvm->layout;
    const CachedRegion *region = jvm_lookup_region(lookup, pc, true);
    uint64_t method;
    if (pc >= layout->interpreter_start && pc < layout->interpreter_end) {
        if (frame_step_read_word(step, fp - SLOT_METHOD * WORD, &method))
            jvm_lookup_method(lookup, method);
    } else if (region && region->facts.kind == JVM_COMPILED) {
        jvm_lookup_site(lookup, region, pc);
    }
}

/* A return address follows the frame pointer that belongs to it. */
void jvm_frames_guess(JvmLookup *lookup, const FrameStep *step) {
    const JvmLayout *layout = &lookup->jvm->layout;
    const uint64_t *registers = step->registers;
    if (registers[CFI_PC] >= layout->interpreter_start &&
        registers[CFI_PC] < layout->interpreter_end)
        guess_frame(lookup, step, registers[CFI_PC], registers[CFI_FP]);
    uint64_t before = registers[CFI_FP], word;
    for (uint64_t at = registers[CFI_SP] - step->start; at < step->size && step->size - at >= WORD;
         at += WORD, before = word) {
        memcpy(&word, step->bytes + at, WORD);
        if (jvm_has_code_at(layout, word & CODE_ADDRESS_MASK))
            guess_frame(lookup, step, word & CODE_ADDRESS_MASK, before);
    }
}
