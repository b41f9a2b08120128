#include "tests/daemon/runtimes/model_jvm_walk.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define COMPILED "shop.Cart.inner:20 shop.Cart.outer:11"
#define INTERPRETED "shop.Cart.outer:11"
#define UNNAMED "[unnamed java]:0"

typedef struct {
    ModelJvm model;
    JvmKnowledge *jvm;
    uint64_t stack[MODEL_STACK_WORDS];
    JvmFrame frame;
} Fixture;

static int set_up(void **state) {
    Fixture *fixture = *state = g_new(Fixture, 1);
    model_jvm_init(&fixture->model);
    fixture->jvm = jvm_knowledge_new(&fixture->model.layout);
    return 0;
}

static int tear_down(void **state) {
    jvm_knowledge_free(((Fixture *)*state)->jvm);
    g_free(*state);
    return 0;
}

static void assert_step(Fixture *fixture, const FrameStep *step, uint64_t time_ns,
                        const char *expected) {
    const JvmFrame *frame = &fixture->frame;
    assert_true(model_describe(fixture->jvm, fixture->model.bytes, MODEL_BYTES, step, time_ns,
                               &fixture->frame) >= 0);
    g_autoptr(GString) names = g_string_new(NULL);
    for (uint32_t i = 0; i < frame->n_scopes; i++)
        g_string_append_printf(names, "%s%s:%u", i ? " " : "",
                               slice_function_content(frame->scopes[i].function)->name,
                               frame->scopes[i].line);
    assert_string_equal(names->str, expected);
}

static void assert_sample(Fixture *fixture, uint64_t pc, uint64_t time_ns, const char *expected) {
    FrameStep step = model_frame(pc, fixture->stack);
    assert_step(fixture, &step, time_ns, expected);
}

static void frames_have_names_lines_and_callers(void **state) {
    Fixture *fixture = *state;
    assert_sample(fixture, MODEL_RETURN, 100, COMPILED);
    assert_int_equal(fixture->frame.pc, MODEL_IN_INTERPRETER);
    assert_int_equal(fixture->frame.sp, MODEL_STACK + MODEL_FRAME_BYTES);
    const RuntimeFunction *inner = slice_function_content(fixture->frame.scopes[0].function);
    assert_string_equal(inner->file, "shop/Cart.java");
    assert_int_equal(inner->first_line, 20);

    assert_sample(fixture, MODEL_IN_INTERPRETER, 200, INTERPRETED);
    assert_int_equal(fixture->frame.pc, MODEL_RETURN);
}

static void an_interpreted_callee_may_lie_within_its_caller_s_frame(void **state) {
    Fixture *fixture = *state;
    FrameStep step = model_frame(MODEL_IN_INTERPRETER, fixture->stack);
    fixture->stack[(step.registers[CFI_FP] - MODEL_STACK) / 8 - 1] = MODEL_STACK;
    assert_step(fixture, &step, 100, INTERPRETED);
    assert_int_equal(fixture->frame.result, STEP_ON);
    assert_true(fixture->frame.sp > step.registers[CFI_FP]);
}

static void a_deoptimised_frame_keeps_its_place(void **state) {
    Fixture *fixture = *state;
    FrameStep step = model_frame(MODEL_CODE + 0x30, fixture->stack);
    fixture->stack[1] = MODEL_RETURN;
    assert_step(fixture, &step, 100, COMPILED);
}

static void a_return_address_that_is_no_site_ends_the_stack(void **state) {
    Fixture *fixture = *state;
    assert_sample(fixture, MODEL_RETURN + 2, 100, UNNAMED);
    assert_int_equal(fixture->frame.result, STEP_FAILED);
}

static void code_that_may_have_replaced_what_ran_names_only_later_samples(void **state) {
    Fixture *fixture = *state;
    assert_sample(fixture, MODEL_RETURN, 100, COMPILED);
    model_put(&fixture->model, MODEL_SWEEPS, 2);
    model_put(&fixture->model, MODEL_SWEPT, 9);
    assert_sample(fixture, MODEL_RETURN, 200, COMPILED);

    model_put(&fixture->model, MODEL_SWEEPS, 4);
    model_set(&fixture->model, MODEL_NMETHOD, JVM_NMETHOD_COMPILE_ID, 2);
    model_set_symbol(&fixture->model, MODEL_INNER_NAME, "other");
    assert_sample(fixture, MODEL_RETURN, 300, UNNAMED);
    assert_int_equal(fixture->frame.result, STEP_FAILED);
    assert_sample(fixture, MODEL_RETURN, 400, "shop.Cart.other:20 shop.Cart.outer:11");
}

static void code_that_has_run_is_not_read_again_while_nothing_is_freed(void **state) {
    Fixture *fixture = *state;
    assert_sample(fixture, MODEL_RETURN, 100, COMPILED);
    assert_sample(fixture, MODEL_RETURN, 200, COMPILED);
    assert_int_equal(fixture->jvm->asked->len, 1);
    assert_int_equal(g_array_index(fixture->jvm->asked, JvmRequest, 0).kind, JVM_ASK_PROGRESS);
}

static void one_sweep_cannot_free_what_ran(void **state) {
    Fixture *fixture = *state;
    model_put(&fixture->model, MODEL_SWEEPS, 1);
    assert_sample(fixture, MODEL_RETURN, 100, COMPILED);
}

static void a_like_class_in_the_place_of_an_unloaded_one_names_only_later_samples(void **state) {
    Fixture *fixture = *state;
    assert_sample(fixture, MODEL_IN_INTERPRETER, 100, INTERPRETED);
    model_put(&fixture->model, MODEL_UNLOADED, 1);
    model_set_symbol(&fixture->model, MODEL_CLASS_NAME, "shop/Bill");
    assert_sample(fixture, MODEL_IN_INTERPRETER, 200, UNNAMED);
    assert_int_equal(fixture->frame.result, STEP_ON);
    assert_sample(fixture, MODEL_IN_INTERPRETER, 300, "shop.Bill.outer:11");
}

static void a_class_of_the_boot_loader_outlasts_unloading(void **state) {
    Fixture *fixture = *state;
    model_set(&fixture->model, MODEL_LOADER, JVM_LOADER_OBJECT, 0);
    assert_sample(fixture, MODEL_IN_INTERPRETER, 100, INTERPRETED);
    model_put(&fixture->model, MODEL_UNLOADED, 1);
    assert_sample(fixture, MODEL_IN_INTERPRETER, 200, INTERPRETED);
}

static void a_freed_class_whose_loader_is_wiped_does_not_pass_for_permanent(void **state) {
    Fixture *fixture = *state;
    model_set(&fixture->model, MODEL_LOADER, JVM_LOADER_OBJECT, 0);
    model_put(&fixture->model, MODEL_UNLOADED, 1);
    assert_sample(fixture, MODEL_IN_INTERPRETER, 100, UNNAMED);
    model_set_symbol(&fixture->model, MODEL_CLASS_NAME, "shop/Bill");
    assert_sample(fixture, MODEL_IN_INTERPRETER, 200, "shop.Bill.outer:11");
}

static void a_method_must_agree_with_its_frame(void **state) {
    Fixture *fixture = *state;
    model_set(&fixture->model, MODEL_POOL, JVM_POOL_CACHE, MODEL_POOL_CACHE + 8);
    assert_sample(fixture, MODEL_IN_INTERPRETER, 100, UNNAMED);
}

static void nothing_is_proven_for_a_sample_after_the_last_answer(void **state) {
    Fixture *fixture = *state;
    assert_sample(fixture, MODEL_RETURN, 100, COMPILED);
    model_put(&fixture->model, MODEL_VERSION, 0);
    assert_sample(fixture, MODEL_RETURN, 200, UNNAMED);
    assert_sample(fixture, MODEL_RETURN, 105, COMPILED);
}

static void names_are_utf_8_and_the_same_in_every_run(void **state) {
    Fixture *fixture = *state;
    model_set_symbol(&fixture->model, MODEL_CLASS_NAME, "a/B$$Lambda$14+0x0000000800c01200");
    model_set_symbol(&fixture->model, MODEL_OUTER_NAME, "é\xed\xa0\xb5\xed\xb2\x9c\xff");
    assert_sample(fixture, MODEL_IN_INTERPRETER, 100, "a.B$$Lambda.é𝒜\xef\xbf\xbd:11");
}

static void expiry_gives_all_memory_back(void **state) {
    Fixture *fixture = *state;
    size_t empty = jvm_cache_bytes(fixture->jvm->cache);
    assert_sample(fixture, MODEL_RETURN, 100, COMPILED);
    assert_sample(fixture, MODEL_IN_INTERPRETER, 200, INTERPRETED);
    assert_true(jvm_cache_bytes(fixture->jvm->cache) > empty);
    jvm_cache_expire(fixture->jvm->cache, UINT64_MAX);
    assert_int_equal(jvm_cache_bytes(fixture->jvm->cache), empty);
}

#define jvm_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        jvm_test(frames_have_names_lines_and_callers),
        jvm_test(an_interpreted_callee_may_lie_within_its_caller_s_frame),
        jvm_test(a_deoptimised_frame_keeps_its_place),
        jvm_test(a_return_address_that_is_no_site_ends_the_stack),
        jvm_test(code_that_may_have_replaced_what_ran_names_only_later_samples),
        jvm_test(code_that_has_run_is_not_read_again_while_nothing_is_freed),
        jvm_test(one_sweep_cannot_free_what_ran),
        jvm_test(a_like_class_in_the_place_of_an_unloaded_one_names_only_later_samples),
        jvm_test(a_class_of_the_boot_loader_outlasts_unloading),
        jvm_test(a_freed_class_whose_loader_is_wiped_does_not_pass_for_permanent),
        jvm_test(a_method_must_agree_with_its_frame),
        jvm_test(nothing_is_proven_for_a_sample_after_the_last_answer),
        jvm_test(names_are_utf_8_and_the_same_in_every_run),
        jvm_test(expiry_gives_all_memory_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
