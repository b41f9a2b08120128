/* The proof of node_thread.h, on made-up answers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/runtimes/node_thread.h"

#define CODE 0x5000
#define NOT_READ 0

typedef enum {
    WAITS,
    UNNAMED,
    PROVEN,
} Verdict;

static size_t total_bytes;

static int set_up(void **state) {
    *state = node_thread_new(1, &total_bytes);
    return 0;
}

static int tear_down(void **state) {
    node_thread_free(*state);
    return total_bytes != 0;
}

/* With an identity, the answer has that code. */
static void answer(NodeThread *thread, uint64_t time_ns, uint32_t n_collections, uint64_t identity,
                   bool has_same_stack) {
    g_autoptr(GString) question = g_string_new(NULL), objects = g_string_new(NULL);
    node_thread_ask(thread, 0, 4096, question);
    uint64_t object[] = {V8_OTHER_CODE, CODE, 64, identity, 0, 0, 0};
    for (size_t i = 0; identity && i < G_N_ELEMENTS(object); i++)
        put_varint(objects, object[i]);
    node_thread_take(thread, &(NodeAnswer){
                                 .outcome = V8_READ,
                                 .n_collections = n_collections,
                                 .time_ns = time_ns,
                                 .has_same_stack = has_same_stack,
                                 .scripts = cursor_over(NULL, 0),
                                 .objects = cursor_over(objects->str, objects->len),
                                 .leaves = cursor_over(NULL, 0),
                             });
}

static void look(NodeThread *thread, uint64_t time_ns, uint32_t n_collections, uint64_t identity) {
    answer(thread, time_ns, n_collections, identity, false);
}

static Verdict sample(NodeThread *thread, uint64_t time_ns) {
    const NodeObject *object;
    return !node_thread_find(thread, &(NodeFrame){.address = CODE + 8}, time_ns, &object) ? WAITS
           : object                                                                       ? PROVEN
                                                                                          : UNNAMED;
}

static void an_isolate_that_never_collected_needs_no_earlier_look(void **state) {
    assert_int_equal(sample(*state, 5), WAITS);
    look(*state, 10, 0, 1);
    assert_int_equal(sample(*state, 5), PROVEN);
}

static void one_that_has_collected_does(void **state) {
    look(*state, 10, 4, 1);
    assert_int_equal(sample(*state, 5), UNNAMED);
}

static void a_known_object_still_waits_for_a_look(void **state) {
    look(*state, 10, 0, 1);
    assert_int_equal(sample(*state, 5), PROVEN);
    assert_int_equal(sample(*state, 15), WAITS);
    look(*state, 20, 0, NOT_READ);
    assert_int_equal(sample(*state, 15), PROVEN);
}

static void a_collection_is_bridged_only_by_the_same_object(void **state) {
    look(*state, 10, 0, 1);
    look(*state, 20, 1, NOT_READ);
    assert_int_equal(sample(*state, 15), WAITS);
    look(*state, 21, 2, 1);
    assert_int_equal(sample(*state, 15), PROVEN);
    look(*state, 30, 3, 7);
    assert_int_equal(sample(*state, 25), UNNAMED);
}

static void three_collections_are_not_bridged(void **state) {
    look(*state, 10, 0, 1);
    look(*state, 20, 3, 1);
    assert_int_equal(sample(*state, 15), UNNAMED);
}

static void an_object_that_may_be_dead_is_read_again(void **state) {
    look(*state, 10, 0, 1);
    look(*state, 20, 1, 1);
    assert_int_equal(sample(*state, 15), PROVEN);
    look(*state, 30, 1, NOT_READ);
    assert_int_equal(sample(*state, 25), WAITS);
}

static void a_wait_needs_an_unchanged_stack(void **state) {
    const uint8_t stack[8] = {0};
    assert_false(node_thread_check_stack(*state, 5, 0x7000, stack, sizeof stack));
    answer(*state, 10, 4, 1, true);
    assert_int_equal(sample(*state, 5), PROVEN);
    assert_int_equal(sample(*state, 6), UNNAMED);
    assert_false(node_thread_check_stack(*state, 15, 0x7000, stack, sizeof stack));
    answer(*state, 20, 5, 7, false);
    assert_true(node_thread_check_stack(*state, 15, 0x7000, stack, sizeof stack));
    assert_int_equal(sample(*state, 15), UNNAMED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(an_isolate_that_never_collected_needs_no_earlier_look),
        TEST(one_that_has_collected_does),
        TEST(a_known_object_still_waits_for_a_look),
        TEST(a_collection_is_bridged_only_by_the_same_object),
        TEST(three_collections_are_not_bridged),
        TEST(an_object_that_may_be_dead_is_read_again),
        TEST(a_wait_needs_an_unchanged_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
