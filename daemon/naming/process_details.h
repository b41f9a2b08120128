/* Finds the job and rank of each sampled program, in the environment that it started with, and
 * the user and the command where the in-kernel helper has not given them. A process is asked once,
 * and only if it outlives the drain that first met it. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"

typedef struct ProcessDetails ProcessDetails;

/* Free the workers before this. */
ProcessDetails *process_details_new(const Config *config, Workers *workers,
                                    const Processes *processes);
void process_details_free(ProcessDetails *details);

void process_details_note(ProcessDetails *details, const Process *sampled);
/* Asks those that were noted. Call it when the table is up to date. */
void process_details_flush(ProcessDetails *details);
