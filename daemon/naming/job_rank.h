/* Finds the job and rank of each sampled program, in the environment that it started with, and
 * the user and the command where the in-kernel helper has not given them. A process is asked once,
 * and only if it outlives the drain that first met it. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"

typedef struct JobRanks JobRanks;

/* Free the workers before this. */
JobRanks *job_ranks_new(const Config *config, Workers *workers, const Processes *processes);
void job_ranks_free(JobRanks *job_ranks);

void job_ranks_note(JobRanks *job_ranks, const Process *sampled);
/* Asks those that were noted. Call it when the table is up to date. */
void job_ranks_flush(JobRanks *job_ranks);
