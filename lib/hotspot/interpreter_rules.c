#include "lib/hotspot/interpreter_rules.h"

#include <string.h>

#define X86_64_SENDER_SP 13
#define ARM64_OLD_SENDER_SP 13
#define ARM64_SENDER_SP 19
#define ARM64_EXPRESSION_SP 20
#define SENDER_SP_PLACE (-24)

/* The interpreter extends its caller's frame, so it carries the caller's stack pointer separately:
 * in a register, then in the frame, and then in a register again. */
typedef enum {
    ENTERING,
    IN_FRAME,
    LEAVING,
} Phase;

static const FrameState in_frame = {NOWHERE, -16, -16, -8, NO_REGISTER, false};

static bool sets_sp(const JvmCode *code, const Effect *effect, uint8_t *from) {
    const Move *move = &effect->moves[0];
    *from = move->base;
    return effect->n_moves > 0 && move->kind == MOVE_ADD && move->reg == code->set->sp &&
           move->base != code->set->sp && move->offset == 0;
}

/* The register that has the caller's stack pointer, when the frame is taken down at that offset. */
static uint8_t leaving_sp_register(const JvmCode *code, uint64_t offset) {
    if (jvm_code_is_arm64(code))
        return ARM64_EXPRESSION_SP;
    for (int n = 0; n < 3 && offset < code->size; n++) {
        Effect effect = jvm_code_decode(code, offset);
        uint8_t from;
        if (sets_sp(code, &effect, &from) && from != code->set->fp)
            return from;
        offset += effect.size;
    }
    return NO_REGISTER;
}

static bool stores_sender_sp(const JvmCode *code, const FrameState *state, const Effect *effect) {
    for (const Move *move = effect->moves; move < effect->moves + effect->n_moves; move++)
        if (move->kind == MOVE_STORE && move->base == code->set->sp && state->fp != NOWHERE &&
            (int64_t)state->sp + move->offset - state->fp == SENDER_SP_PLACE - in_frame.fp)
            return true;
    return false;
}

static void add_codelet(GArray *rules, const JvmCode *code, const JvmCodelet *codelet,
                        uint8_t entering_sp_register) {
    const InstructionSet *set = code->set;
    Phase phase = g_str_has_prefix(codelet->name, "method entry point") ? ENTERING : IN_FRAME;
    FrameState state = frame_state_at_entry(set);
    uint8_t sp_register = entering_sp_register, from;
    uint64_t end = MIN(codelet->end - code->start, code->size);
    for (uint64_t offset = codelet->start - code->start; offset < end;) {
        JvmRule rule = {.kind = codelet->is_bytecode ? JVM_RULE_BYTECODE : JVM_RULE_INTERPRETED};
        if (phase != IN_FRAME) {
            rule = frame_state_rule(&state, set, true);
            rule.sp_register = sp_register;
            rule.kind = sp_register == NO_REGISTER ? JVM_RULE_NONE : rule.kind;
        }
        jvm_rules_append(rules, rule, offset);

        Effect effect = jvm_code_decode(code, offset);
        if (phase == IN_FRAME && sets_sp(code, &effect, &from) && from == set->fp) {
            phase = LEAVING;
            state = in_frame;
            sp_register = leaving_sp_register(code, offset);
        } else if ((phase == ENTERING && stores_sender_sp(code, &state, &effect)) ||
                   (phase == LEAVING && !effect_goes_on(&effect))) {
            phase = IN_FRAME;
        } else if (!effect_goes_on(&effect)) {
            state = frame_state_at_entry(set); /* what follows a fast path is the slow one */
        }
        frame_state_apply(&state, set, &effect, true);
        offset += effect.size;
    }
}

GArray *jvm_rules_of_interpreter(const Jvm *jvm, const JvmCode *code) {
    uint8_t entering_sp_register = !jvm_code_is_arm64(code)    ? X86_64_SENDER_SP
                                   : jvm->layout->version < 20 ? ARM64_OLD_SENDER_SP
                                                               : ARM64_SENDER_SP;
    GArray *rules = g_array_new(FALSE, FALSE, sizeof(JvmRule));
    for (JvmCodelet codelet = {0}; jvm_next_codelet(jvm, &codelet);)
        add_codelet(rules, code, &codelet, entering_sp_register);
    return rules;
}
