#include "daemon/naming/jit_table.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define N_TABLES 17

typedef struct {
    JitTable *table;
    size_t n_unnamed;
} Fixture;

static int set_up(void **state) {
    Fixture *fixture = *state = g_new0(Fixture, 1);
    fixture->table = jit_table_new(&fixture->n_unnamed);
    return 0;
}

static int tear_down(void **state) {
    jit_table_free(((Fixture *)*state)->table);
    g_free(*state);
    return 0;
}

static void add(JitTable *table, const char *name, JitTimes times) {
    JitEntry entry = {.start = 0x1000, .size = 0x100};
    g_strlcpy(entry.name, name, sizeof entry.name);
    jit_table_add(table, &entry, &times);
}

static uint64_t sample(JitTable *table, uint64_t time_ns) {
    return jit_table_offset(table, 0x1010, (TimeSpan){time_ns, time_ns});
}

/* `expected` has a word for each offset, and "-" for no name. */
static void assert_names(JitTable *table, const uint64_t *offsets, const char *expected) {
    g_autoptr(SymbolIndex) index = jit_table_take_index(table);
    g_auto(GStrv) names = g_strsplit(expected, " ", -1);
    for (size_t i = 0; names[i]; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): there is an offset for each word */
        const Symbol *symbol = symbol_index_find(index, offsets[i]);
        assert_string_equal(symbol ? symbol_index_name(index, symbol) : "-", names[i]);
    }
}

static void samples_while_a_replacement_is_in_doubt_have_no_name(void **state) {
    JitTable *table = ((Fixture *)*state)->table;
    add(table, "old", (JitTimes){0, 0, 10});
    add(table, "new", (JitTimes){20, 0, 30});
    uint64_t offsets[] = {sample(table, 5), sample(table, 20), sample(table, 25),
                          sample(table, 30)};
    assert_names(table, offsets, "old old - new");
}

static void a_late_entry_takes_the_name_from_samples_that_were_its_own(void **state) {
    JitTable *table = ((Fixture *)*state)->table;
    add(table, "old", (JitTimes){10, 10, 10});
    uint64_t offsets[] = {sample(table, 25), 0};
    assert_names(table, offsets, "old");
    add(table, "new", (JitTimes){20, 20, 20});
    offsets[1] = sample(table, 26);
    assert_names(table, offsets, "- new");
}

static void a_timed_entry_does_not_name_stored_samples_from_before_it(void **state) {
    JitTable *table = ((Fixture *)*state)->table;
    uint64_t offsets[] = {sample(table, 5), 0};
    add(table, "new", (JitTimes){10, 10, 10});
    offsets[1] = sample(table, 15);
    assert_names(table, offsets, "- new");
}

static void a_forgotten_function_does_not_leave_its_samples_to_its_successor(void **state) {
    JitTable *table = ((Fixture *)*state)->table;
    add(table, "old", (JitTimes){0, 0, 10});
    add(table, "new", (JitTimes){20, 0, 20});
    jit_table_expire(table, 30);
    uint64_t offsets[] = {sample(table, 15), sample(table, 25)};
    assert_names(table, offsets, "- new");
}

static void addresses_that_wait_for_names_have_a_cap_of_their_own(G_GNUC_UNUSED void **state) {
    size_t n_unnamed = 0;
    JitTable *tables[N_TABLES];
    for (size_t i = 0; i < N_TABLES; i++) {
        tables[i] = jit_table_new(&n_unnamed);
        for (uint64_t address = 1; address <= JIT_UNNAMED_MAX / (N_TABLES - 1); address++)
            assert_int_equal(jit_table_offset(tables[i], address, (TimeSpan){0}),
                             i < N_TABLES - 1 ? address : JIT_NOWHERE);
        assert_int_equal(jit_table_bytes(tables[i]), 0);
    }
    assert_int_equal(n_unnamed, JIT_UNNAMED_MAX);

    jit_table_add(tables[0], &(JitEntry){.start = 1, .size = 10, .name = "late"}, &(JitTimes){0});
    assert_int_equal(n_unnamed, JIT_UNNAMED_MAX - 10);
    for (size_t i = 0; i < N_TABLES; i++)
        jit_table_free(tables[i]);
    assert_int_equal(n_unnamed, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(samples_while_a_replacement_is_in_doubt_have_no_name,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_late_entry_takes_the_name_from_samples_that_were_its_own,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_timed_entry_does_not_name_stored_samples_from_before_it,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_forgotten_function_does_not_leave_its_samples_to_its_successor, set_up, tear_down),
        cmocka_unit_test(addresses_that_wait_for_names_have_a_cap_of_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
