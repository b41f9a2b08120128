#include "daemon/naming/jit_table.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define N_TABLES 17

static void addresses_that_wait_for_names_have_a_cap_of_their_own(G_GNUC_UNUSED void **state) {
    size_t n_unnamed = 0;
    JitTable *tables[N_TABLES];
    for (size_t i = 0; i < N_TABLES; i++) {
        tables[i] = jit_table_new(&n_unnamed);
        for (uint64_t address = 1; address <= JIT_UNNAMED_MAX / (N_TABLES - 1); address++)
            assert_int_equal(jit_table_offset(tables[i], address, 0), address);
        assert_int_equal(jit_table_bytes(tables[i]), 0);
    }
    assert_int_equal(n_unnamed, JIT_UNNAMED_MAX);

    jit_table_add(tables[0], &(PerfMapEntry){.start = 1, .size = 10, .name = "late"}, 0);
    assert_int_equal(n_unnamed, JIT_UNNAMED_MAX - 10);
    for (size_t i = 0; i < N_TABLES; i++)
        jit_table_free(tables[i]);
    assert_int_equal(n_unnamed, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_that_wait_for_names_have_a_cap_of_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
