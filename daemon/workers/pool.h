/* Runs jobs in worker processes, without ever waiting for one.
 *
 * One worker serves as a rule, and ends when it has been idle a while. Another starts only when a
 * job is slow. A worker that passes its deadline is abandoned, and the device that its file was on
 * is left alone for a minute: a hung mount costs its own names and nothing else. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/workers/jobs.h"

#define POOL_WORKERS_MAX 6
#define POOL_URGENT_JOBS_MAX 4096

typedef enum {
    URGENT,     /* what it needs may go away; fails at once if too many wait */
    BACKGROUND, /* runs when nothing urgent can */
} Urgency;

/* Called exactly once for each job, from the event loop or from pool_free(). `bytes` may be NULL.
 */
typedef void JobDone(const JobResult *result, GBytes *bytes, void *data);

typedef struct Pool Pool;

Pool *pool_new(sd_event *loop, const Broker *broker);
void pool_free(Pool *pool); /* fails the jobs that are left */

void pool_submit(Pool *pool, const Job *job, Urgency urgency, JobDone *done, void *data);

/* Appends the pids of the workers and of their openers. */
void pool_list_processes(const Pool *pool, GArray *pids);
