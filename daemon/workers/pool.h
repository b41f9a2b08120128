/* Runs jobs in worker processes, without ever waiting for one.
 *
 * Usually there is one worker, which ends when it has been idle for a while. Another starts only
 * when a job is slow. A worker that passes its deadline is abandoned, and what it hung on (a
 * device, a process or a perf map) gets no jobs for a minute. So a hung mount loses only its own
 * names.
 *
 * A slow job may be waiting for the store instead, so another worker then tries a write there.
 * While that write hangs, the store is stalled. Jobs that write to it wait, and those that it
 * held up run again. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/workers/jobs.h"

#define WORKERS_MAX 6
#define WORKERS_URGENT_JOBS_MAX 4096

typedef enum {
    URGENT,     /* what it needs may go away; fails at once if too many wait */
    BACKGROUND, /* runs when nothing urgent can */
} Urgency;

/* Called exactly once for each job, from the event loop or from workers_free(). `bytes` may be
 * NULL.
 */
typedef void JobDone(const JobResult *result, GBytes *bytes, void *data);

typedef struct Workers Workers;

/* `job_ended`, which may be NULL, is called after each job's own JobDone, so that whatever waits
 * for jobs can go on. */
Workers *workers_new(sd_event *loop, const Broker *broker, void (*job_ended)(void *data),
                     void *data);
void workers_free(Workers *workers); /* fails the jobs that are left */

void workers_submit(Workers *workers, const Job *job, Urgency urgency, JobDone *done, void *data);

/* As a background job, once that much time has passed. */
void workers_submit_later(Workers *workers, const Job *job, int64_t delay_us, JobDone *done,
                          void *data);

/* Has that descriptor, which stays the caller's, sent with every JOB_IDENTIFY. */
void workers_share_watches(Workers *workers, int fd);

/* Has workers write to that folder from now on. The descriptor stays the caller's. */
void workers_move_store(Workers *workers, int store_fd);

/* `changed` is called when the store's disk is found to be stalled, and when it is back. */
void workers_watch_store(Workers *workers, void (*changed)(void *data), void *data);
bool workers_store_is_stalled(const Workers *workers);

/* Appends the pids of the workers and of their openers. */
void workers_list_processes(const Workers *workers, GArray *pids);
