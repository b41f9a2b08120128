/* Takes numbered jobs through two steps: the first on any of a few threads, the second on the
 * caller's and in order, so that results do not depend on timing. The threads end with the call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PARALLEL_THREADS 4 /* at most, with the caller's */
#define PARALLEL_DEPTH 8   /* jobs that have begun and are not finished, at most */

typedef void ParallelStep(size_t job, void *data);

typedef struct {
    ParallelStep *prepare; /* runs beside that of other jobs, and beside `finish` of earlier ones */
    ParallelStep *finish;  /* or NULL */
    void *data;
    bool is_serial; /* each job is finished before the next begins */
} ParallelJobs;

void parallel_run(ParallelJobs parallel, size_t n_jobs);
