#include "lib/base/parallel.h"

#include <glib.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

typedef struct {
    ParallelJobs steps;
    size_t n_jobs;

    GMutex lock;
    GCond changed;
    size_t n_begun, n_finished;
    bool is_prepared[PARALLEL_DEPTH]; /* by job, modulo the depth */
} Run;

/* With the lock held: prepares a job if one may begin, else waits for news. */
static void work_or_wait(Run *run) {
    if (run->n_begun == MIN(run->n_jobs, run->n_finished + PARALLEL_DEPTH)) {
        g_cond_wait(&run->changed, &run->lock);
        return;
    }
    size_t job = run->n_begun++;
    g_mutex_unlock(&run->lock);
    run->steps.prepare(job, run->steps.data);
    g_mutex_lock(&run->lock);
    run->is_prepared[job % PARALLEL_DEPTH] = true;
    g_cond_broadcast(&run->changed);
}

static void *help(void *data) {
    Run *run = data;
    g_mutex_lock(&run->lock);
    while (run->n_begun < run->n_jobs)
        work_or_wait(run);
    g_mutex_unlock(&run->lock);
    return NULL;
}

static void lead(Run *run) {
    g_mutex_lock(&run->lock);
    for (size_t job = 0; job < run->n_jobs; job++) {
        while (!run->is_prepared[job % PARALLEL_DEPTH])
            work_or_wait(run);
        run->is_prepared[job % PARALLEL_DEPTH] = false;
        g_mutex_unlock(&run->lock);
        if (run->steps.finish)
            run->steps.finish(job, run->steps.data);
        g_mutex_lock(&run->lock);
        run->n_finished++;
        g_cond_broadcast(&run->changed);
    }
    g_mutex_unlock(&run->lock);
}

/* Returns how many started. They are kept off this CPU, or the scheduler would leave them waiting
 * on it for milliseconds while another is idle. */
static size_t start_helpers(Run *run, pthread_t *helpers, size_t n_wanted) {
    cpu_set_t others;
    if (n_wanted == 0 || sched_getaffinity(0, sizeof others, &others) < 0)
        return 0;
    CPU_CLR(sched_getcpu(), &others);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof others, &others);
    sigset_t all; /* signals are for the threads of the program that uses the library */
    sigfillset(&all);
    pthread_attr_setsigmask_np(&attributes, &all);
    size_t n = 0;
    while (n < MIN(n_wanted, (size_t)CPU_COUNT(&others)) &&
           pthread_create(&helpers[n], &attributes, help, run) == 0)
        n++;
    pthread_attr_destroy(&attributes);
    return n;
}

void parallel_run(ParallelJobs parallel, size_t n_jobs) {
    if (parallel.is_serial) { /* each signal of a condition would be a system call */
        for (size_t job = 0; job < n_jobs; job++) {
            parallel.prepare(job, parallel.data);
            if (parallel.finish)
                parallel.finish(job, parallel.data);
        }
        return;
    }
    Run run = {.steps = parallel, .n_jobs = n_jobs};
    g_mutex_init(&run.lock);
    g_cond_init(&run.changed);
    pthread_t helpers[PARALLEL_THREADS - 1];
    size_t n_threads = CLAMP(n_jobs, 1, PARALLEL_THREADS);
    size_t n_helpers = start_helpers(&run, helpers, n_threads - 1);
    lead(&run);
    for (size_t i = 0; i < n_helpers; i++)
        pthread_join(helpers[i], NULL);
    g_cond_clear(&run.changed);
    g_mutex_clear(&run.lock);
}
