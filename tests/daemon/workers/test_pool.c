#include "daemon/workers/pool.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <unistd.h>

#include "kernel-interface/broker/channel.h"

/* Never answers for a perf map or a runtime, and answers anything else at once. */
static void run_worker(int channel, G_GNUC_UNUSED const Broker *broker, G_GNUC_UNUSED int fd) {
    g_autofree Job *job = g_new(Job, 1);
    while (channel_receive(channel, job, sizeof *job, NULL) > 0)
        if (job->type != JOB_JIT_MAP && job->type != JOB_RUNTIME)
            channel_send(channel, &(JobResult){.outcome = JOB_DONE}, sizeof(JobResult), -1);
}

static void note_outcome(const JobResult *result, G_GNUC_UNUSED GBytes *bytes, void *outcome) {
    *(int *)outcome = (int)result->outcome;
}

static void files_that_hang_leave_workers_for_other_jobs(G_GNUC_UNUSED void **state) {
    Broker broker;
    WorkerRecipe recipe = {{geteuid(), getegid()}, STDERR_FILENO, run_worker, 0};
    assert_true(broker_start(&broker, &recipe, NULL));
    sd_event *loop;
    assert_true(sd_event_new(&loop) >= 0);
    Workers *workers = workers_new(loop, &broker, NULL, NULL);
    int of_files = -1, of_other = -1;
    g_autofree Job *job = g_new0(Job, 1);
    job->type = JOB_JIT_MAP;
    for (job->jit.pid = 1; job->jit.pid <= WORKERS_MAX; job->jit.pid++)
        workers_submit(workers, job, URGENT, note_outcome, &of_files);
    *job = (Job){.type = JOB_RUNTIME, .runtime = {.needs_file = true, .file.device = 1}};
    for (job->runtime.pid = 1; job->runtime.pid <= WORKERS_MAX; job->runtime.pid++)
        workers_submit(workers, job, URGENT, note_outcome, &of_files);
    *job = (Job){.type = JOB_SNAPSHOT, .pid = WORKERS_MAX + 1};
    workers_submit(workers, job, URGENT, note_outcome, &of_other);

    while (of_other < 0)
        assert_true(sd_event_run(loop, UINT64_MAX) >= 0);
    assert_int_equal(of_other, JOB_DONE);
    assert_int_equal(of_files, -1); /* none had to reach its deadline first */
    workers_free(workers);
    sd_event_unref(loop);
    broker_stop(&broker);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_that_hang_leave_workers_for_other_jobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
