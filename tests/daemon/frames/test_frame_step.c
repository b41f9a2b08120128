#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/frames/frame_step.h"

#define STACK 0x7000

static CfiRule rule_of_pushes(GRand *random) {
    CfiRule rule = {CFI_CALL,
                    false,
                    1,
                    {{.offset = 8 * g_rand_int_range(random, -1, 12),
                      .target = CFI_CFA,
                      .base = g_rand_boolean(random) ? CFI_SP : CFI_FP}}};
    const uint8_t targets[] = {3, CFI_FP, CFI_RETURN};
    for (size_t i = g_rand_int_range(random, 0, 3); i < G_N_ELEMENTS(targets); i++)
        rule.steps[rule.n_steps++] =
            (CfiStep){-8 * g_rand_int_range(random, 1, 6), 0, targets[i], CFI_CFA, true};
    return rule;
}

/* Frames lie within the snapshot, and across either end of it. */
static void a_prepared_rule_walks_as_it_did_before(G_GNUC_UNUSED void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint64_t words[12];
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        words[i] = 0x1000 * i;
    unsigned results[STEP_FAILED + 1] = {0};
    for (int round = 0; round < 20000; round++) {
        FrameStep plain = {.sp_unknown = round % 8 == 0,
                           .bytes = (void *)words,
                           .start = STACK,
                           .size = sizeof words};
        plain.registers[CFI_SP] = STACK + 8 * g_rand_int_range(random, 0, 6);
        plain.registers[CFI_FP] = STACK + 8 * g_rand_int_range(random, -2, 10);
        FrameStep quick = plain;
        CfiRule rule = rule_of_pushes(random);
        StepResult result = frame_step_by_rule(&plain, &rule);
        frame_step_prepare_rule(&rule);
        assert_int_equal(rule.kind, CFI_PUSHES);
        assert_int_equal(frame_step_by_rule(&quick, &rule), result);
        if (result == STEP_ON)
            assert_memory_equal(quick.registers, plain.registers, sizeof plain.registers);
        results[result]++;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(results); i++)
        assert_true(results[i] > 0);
}

static void each_piece_of_a_snapshot_gives_its_own_bytes(G_GNUC_UNUSED void **state) {
    const uint64_t inner[] = {1, 2}, outer[] = {3, 4}, far = STACK + 0x100000;
    FrameStep step = {.bytes = (const void *)inner,
                      .start = STACK,
                      .size = sizeof inner,
                      .outer = {(const void *)outer, far, sizeof outer}};
    uint64_t word = 0;
    assert_true(frame_step_read_word(&step, far + 8, &word));
    assert_false(frame_step_read_word(&step, STACK + sizeof inner, &word));
    assert_int_equal(word, 4);
    assert_ptr_equal(frame_step_bytes(&step, STACK + 8, 8), &inner[1]);
    assert_ptr_equal(frame_step_bytes(&step, far, sizeof outer), outer);
    assert_null(frame_step_bytes(&step, STACK, far + 8 - STACK));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prepared_rule_walks_as_it_did_before),
        cmocka_unit_test(each_piece_of_a_snapshot_gives_its_own_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
