#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include <glib.h>

#include "lib/base/parallel.h"

#define N_JOBS 200

typedef struct {
    GThread *caller;
    int n_prepared[N_JOBS];
    int n_finished, most_ahead[N_JOBS];
} Log;

static void prepare(size_t job, void *data) {
    Log *log = data;
    log->most_ahead[job] = (int)job - g_atomic_int_get(&log->n_finished);
    if (job % 50 == 0) /* the others run as far ahead as they may */
        g_usleep(2000);
    log->n_prepared[job]++;
}

static void finish(size_t job, void *data) {
    Log *log = data;
    assert_ptr_equal(g_thread_self(), log->caller);
    assert_int_equal(log->n_prepared[job], 1);
    assert_int_equal(g_atomic_int_add(&log->n_finished, 1), job);
}

static void assert_runs(size_t n_jobs, bool is_serial, int depth) {
    Log log = {.caller = g_thread_self()};
    parallel_run((ParallelJobs){prepare, finish, &log, is_serial}, n_jobs);
    assert_int_equal(log.n_finished, n_jobs);
    for (size_t job = 0; job < n_jobs; job++)
        assert_in_range(log.most_ahead[job], 0, depth - 1);
}

static void jobs_finish_in_order_on_the_caller_and_few_are_ahead(G_GNUC_UNUSED void **state) {
    assert_runs(0, false, PARALLEL_DEPTH);
    assert_runs(1, false, PARALLEL_DEPTH);
    assert_runs(N_JOBS, false, PARALLEL_DEPTH);
}

static void a_serial_pipeline_has_one_job_at_a_time(G_GNUC_UNUSED void **state) {
    assert_runs(N_JOBS, true, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_finish_in_order_on_the_caller_and_few_are_ahead),
        cmocka_unit_test(a_serial_pipeline_has_one_job_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
