#include "daemon/tracking/program.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/tracking/mapped_code.h"

static void replace(Program **program, Program *next) {
    program_unref(*program);
    *program = next;
}

/* Each program has a long path, so the excess bytes count those that are held. */
static void a_program_that_restarts_itself_holds_few_ancestors(G_GNUC_UNUSED void **state) {
    g_autofree char *path = g_strnfill(ORDINARY_PATH_BYTES + 100, 'x');
    for (int n_forks = 1; n_forks <= 8; n_forks++) {
        Program *program = program_new(path);
        for (int generation = 0; generation < 1000; generation++) {
            for (int i = 0; i < n_forks; i++)
                replace(&program, program_fork(program));
            Program *after_exec = program_new(path);
            program_set_parent(after_exec, program->parent);
            replace(&program, after_exec);
        }
        assert_non_null(program->parent);
        assert_in_range(programs_excess_bytes() / path_excess_bytes(path), 2, 2 * ANCESTORS_MAX);
        program_unref(program);
        assert_int_equal(programs_excess_bytes(), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_that_restarts_itself_holds_few_ancestors)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
