#include "lib/hotspot/code_rules.h"

#define STATES_MAX 255

typedef struct {
    const JvmCode *code;
    FrameState states[STATES_MAX + 1]; /* the distinct ones, from 1 on; the first knows nothing */
    unsigned n_states;
    struct {
        uint8_t state; /* 0 where no instruction is known to start */
        uint8_t size;
        bool is_final; /* an earlier search found it */
    } * at;
    GArray *pending, *reached; /* offsets */
} Search;

static Search *search_new(const JvmCode *code) {
    Search *search = g_new0(Search, 1);
    search->code = code;
    search->states[1] = (FrameState){NOWHERE, NOWHERE, NOWHERE, NOWHERE, NO_REGISTER, false};
    search->n_states = 1;
    search->at = g_malloc0_n(code->size, sizeof *search->at);
    search->pending = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    search->reached = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    return search;
}

static uint8_t number_of(Search *search, const FrameState *state) {
    for (unsigned i = search->n_states; i > 0; i--)
        if (memcmp(&search->states[i], state, sizeof *state) == 0)
            return (uint8_t)i;
    if (search->n_states == STATES_MAX)
        return 1;
    search->states[++search->n_states] = *state;
    return (uint8_t)search->n_states;
}

/* Returns whether that has changed what is known there. It can only lose knowledge, so this ends.
 */
static bool reach(Search *search, uint64_t offset, uint8_t number) {
    if (offset >= search->code->size || search->at[offset].is_final)
        return false;
    uint8_t before = search->at[offset].state;
    if (before && before != number) {
        FrameState merged = frame_state_merge(search->states[before], search->states[number]);
        number = number_of(search, &merged);
    }
    search->at[offset].state = number;
    return number != before;
}

/* What earlier searches found stays as it is. */
static void search_from(Search *search, uint64_t offset, FrameState first, bool moves_return) {
    if (reach(search, offset, number_of(search, &first)))
        g_array_append_val(search->pending, offset);
    while (search->pending->len > 0) {
        offset = g_array_index(search->pending, uint64_t, --search->pending->len);
        for (bool goes_on = true; goes_on;) {
            Effect effect = jvm_code_decode(search->code, offset);
            if (!search->at[offset].size)
                g_array_append_val(search->reached, offset);
            search->at[offset].size = (uint8_t)effect.size;
            uint8_t number = search->at[offset].state;
            FrameState state = search->states[number];
            frame_state_apply(&state, search->code->set, &effect, moves_return);
            if (memcmp(&state, &search->states[number], sizeof state) != 0)
                number = number_of(search, &state);
            uint64_t target;
            if (jvm_code_jumps(search->code, &effect, &target) && reach(search, target, number))
                g_array_append_val(search->pending, target);
            offset += effect.size;
            goes_on = effect_goes_on(&effect) && reach(search, offset, number);
        }
    }
    for (; search->reached->len > 0; search->reached->len--)
        search->at[g_array_index(search->reached, uint64_t, search->reached->len - 1)].is_final =
            true;
}

/* The first offset from there on that no known instruction covers. */
static uint64_t next_gap(const Search *search, uint64_t offset) {
    while (offset < search->code->size && search->at[offset].size)
        offset += search->at[offset].size;
    return offset;
}

static GArray *finish(Search *search, bool prefers_fp) {
    GArray *rules = g_array_new(FALSE, FALSE, sizeof(JvmRule));
    uint8_t last = 0;
    for (uint64_t offset = 0, covered = 0; offset < search->code->size; offset++) {
        uint8_t number = search->at[offset].state;
        if (!number && offset != covered)
            continue;
        covered = MAX(covered, offset + search->at[offset].size);
        const FrameState *state = &search->states[number ?: 1];
        if (number != last)
            jvm_rules_append(rules, frame_state_rule(state, search->code->set, prefers_fp), offset);
        last = number;
    }
    g_free(search->at);
    g_array_unref(search->pending);
    g_array_unref(search->reached);
    g_free(search);
    return rules;
}

/* The JVM retires an nmethod by writing a jump over its first instruction, which is a nop on arm64.
 * On x86-64 it is most often a probe of the stack, whose last two bytes stay. */
static uint64_t after_patch(const JvmCode *code, uint64_t entry) {
    if (entry >= code->size || code->size - entry < 7)
        return entry;
    if (jvm_code_is_arm64(code))
        return jvm_code_decode(code, entry).flow == FLOW_JUMP ? entry + 4 : entry;
    const uint8_t *bytes = code->bytes + entry;
    return bytes[0] == 0xe9 && bytes[5] == 0xfe && bytes[6] == 0xff ? entry + 7 : entry;
}

/* No branch leads to an exception's handler or to the cases of a jump table. They have the frame.
 */
GArray *jvm_rules_of_nmethod(const JvmCode *code, const JvmBlob *blob) {
    Search *search = search_new(code);
    FrameState built = frame_state_when_built(blob->frame_bytes);
    built.fp = blob->is_native ? -16 : NOWHERE;
    bool has_frame = blob->frame_complete && blob->frame_bytes >= 16;
    uint64_t body = blob->frame_complete - code->start;
    if (has_frame)
        search_from(search, body, built, false);
    for (size_t i = 0; i < G_N_ELEMENTS(blob->entries); i++)
        search_from(search, blob->entries[i] - code->start, frame_state_at_entry(code->set), false);
    if (has_frame && !blob->is_native)
        search_from(search, after_patch(code, blob->entries[0] - code->start),
                    frame_state_at_entry(code->set), false);
    uint64_t body_end = MIN(blob->stubs - code->start, code->size);
    while (has_frame && (body = next_gap(search, body)) < body_end)
        search_from(search, body, built, false);
    return finish(search, blob->is_native);
}

static bool builds_frame(const JvmCode *code, uint64_t offset) {
    /* stp x29, x30, [sp, #-16]!, or push rbp and mov rbp, rsp */
    const char *first = jvm_code_is_arm64(code) ? "\xfd\x7b\xbf\xa9" : "\x55\x48\x8b\xec";
    return code->size - offset >= 4 && memcmp(code->bytes + offset, first, 4) == 0;
}

GArray *jvm_rules_of_stub(const JvmCode *code, bool starts_with_entry) {
    Search *search = search_new(code);
    for (uint64_t offset = 0; (offset = next_gap(search, offset)) < code->size;) {
        if ((offset == 0 && starts_with_entry) || builds_frame(code, offset))
            search_from(search, offset, frame_state_at_entry(code->set), false);
        else
            offset++;
    }
    return finish(search, true);
}

/* The first is called by the interpreter, whose frames need no exact stack pointer. */
GArray *jvm_rules_of_adapters(const JvmCode *code) {
    Search *search = search_new(code);
    for (uint64_t offset = 0; (offset = next_gap(search, offset)) < code->size;)
        search_from(search, offset, frame_state_at_entry(code->set), offset == 0);
    return finish(search, false);
}

GArray *jvm_rules_without_frame(const InstructionSet *set) {
    GArray *rules = g_array_new(FALSE, FALSE, sizeof(JvmRule));
    FrameState state = frame_state_at_entry(set);
    jvm_rules_append(rules, frame_state_rule(&state, set, false), 0);
    return rules;
}

uint64_t jvm_code_last_call(const JvmCode *code) {
    uint64_t last = 0;
    for (uint64_t offset = 0; offset < code->size;) {
        Effect effect = jvm_code_decode(code, offset);
        last = effect.flow == FLOW_CALL ? offset : last;
        offset += effect.size;
    }
    return last;
}
