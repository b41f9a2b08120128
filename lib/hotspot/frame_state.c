#include "lib/hotspot/frame_state.h"

#include <string.h>

#define FRAME_BYTES_MAX (1 << 24)

FrameState frame_state_at_entry(const InstructionSet *set) {
    bool is_pushed = set->link == NO_REGISTER;
    return (FrameState){is_pushed ? -8 : 0,       NOWHERE,   NOWHERE,
                        is_pushed ? -8 : NOWHERE, set->link, true};
}

FrameState frame_state_when_built(uint64_t frame_bytes) {
    return (FrameState){-(int32_t)frame_bytes, NOWHERE, -16, -8, NO_REGISTER, false};
}

static int32_t place_of(const FrameState *state, const InstructionSet *set, const Move *move) {
    int32_t base = move->base == set->sp ? state->sp : move->base == set->fp ? state->fp : NOWHERE;
    int64_t place = (int64_t)base + move->offset;
    return base == NOWHERE || ABS(place) > FRAME_BYTES_MAX ? NOWHERE : (int32_t)place;
}

static void store(FrameState *state, const InstructionSet *set, unsigned reg, int32_t place,
                  bool moves_return) {
    if (place == NOWHERE)
        return;
    if (state->saved_fp == place)
        state->saved_fp = NOWHERE;
    if (state->saved_return == place)
        state->saved_return = NOWHERE;
    if (reg == set->fp && state->has_callers_fp && state->saved_fp == NOWHERE)
        state->saved_fp = place;
    if (reg != NO_REGISTER && (int32_t)reg == state->return_register &&
        (moves_return || state->saved_return == NOWHERE))
        state->saved_return = place;
}

/* The register now points at that place. */
static void assign(FrameState *state, const InstructionSet *set, unsigned reg, int32_t place,
                   bool moves_return) {
    if ((int32_t)reg == state->return_register)
        state->return_register = NO_REGISTER;
    if (reg == set->fp) {
        state->fp = place;
        state->has_callers_fp = false;
    }
    if (reg != set->sp || (place == NOWHERE && moves_return))
        return;
    /* What has been popped is gone. */
    if (place != NOWHERE && state->saved_fp < place)
        state->saved_fp = NOWHERE;
    if (place != NOWHERE && state->saved_return < place)
        state->saved_return = NOWHERE;
    state->sp = place;
}

void frame_state_apply(FrameState *state, const InstructionSet *set, const Effect *effect,
                       bool moves_return) {
    for (const Move *move = effect->moves; move < effect->moves + effect->n_moves; move++) {
        int32_t place = place_of(state, set, move);
        if (move->kind == MOVE_STORE) {
            store(state, set, move->reg, place, moves_return);
            continue;
        }
        assign(state, set, move->reg, move->kind == MOVE_ADD ? place : NOWHERE, moves_return);
        if (move->kind == MOVE_LOAD && place != NOWHERE) {
            state->has_callers_fp |= move->reg == set->fp && place == state->saved_fp;
            if (place == state->saved_return)
                state->return_register = move->reg;
        }
    }
    for (uint32_t bits = effect->clobbered; bits; bits &= bits - 1)
        assign(state, set, (unsigned)__builtin_ctz(bits), NOWHERE, moves_return);
    if (effect->flow == FLOW_CALL)
        state->return_register = NO_REGISTER;
}

static int32_t agreed(int32_t a, int32_t b, int32_t otherwise) {
    return a == b ? a : otherwise;
}

FrameState frame_state_merge(FrameState a, FrameState b) {
    return (FrameState){
        agreed(a.sp, b.sp, NOWHERE),
        agreed(a.fp, b.fp, NOWHERE),
        agreed(a.saved_fp, b.saved_fp, NOWHERE),
        agreed(a.saved_return, b.saved_return, NOWHERE),
        agreed(a.return_register, b.return_register, NO_REGISTER),
        a.has_callers_fp && b.has_callers_fp,
    };
}

JvmRule frame_state_rule(const FrameState *state, const InstructionSet *set, bool prefers_fp) {
    bool by_fp = state->fp != NOWHERE && (prefers_fp || state->sp == NOWHERE);
    bool is_saved = state->saved_return != NOWHERE;
    if ((!by_fp && state->sp == NOWHERE) || (!is_saved && state->return_register == NO_REGISTER) ||
        (!state->has_callers_fp && state->saved_fp == NOWHERE))
        return (JvmRule){.kind = JVM_RULE_NONE};
    return (JvmRule){
        .kind = JVM_RULE_FRAME,
        .base = by_fp ? set->fp : set->sp,
        .return_register = is_saved ? NO_REGISTER : (uint8_t)state->return_register,
        .sp_register = NO_REGISTER,
        .cfa = by_fp ? -state->fp : -state->sp,
        .saved_return = state->saved_return,
        .saved_fp = state->has_callers_fp ? NOWHERE : state->saved_fp,
    };
}

void jvm_rules_append(GArray *rules, JvmRule rule, uint64_t offset) {
    const JvmRule *last = rules->len ? &g_array_index(rules, JvmRule, rules->len - 1) : NULL;
    rule.offset = last ? last->offset : 0;
    if (last && memcmp(last, &rule, sizeof rule) == 0)
        return;
    rule.offset = (uint32_t)offset;
    g_array_append_val(rules, rule);
}
