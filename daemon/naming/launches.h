/* Finds the job and rank of each sampled program, in the environment that it started with, and
 * the user of each sampled process. A process is asked once, and only if it outlives the drain that
 * first met it. */
#pragma once

#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"

typedef struct Launches Launches;

/* `progress` is called whenever a program is no longer being asked. Free the pool first. */
Launches *launches_new(Pool *pool, const Processes *processes, void (*progress)(void *data),
                       void *data);
void launches_free(Launches *launches);

void launches_note(Launches *launches, const Process *sampled);
/* Asks those that were noted. Call it when the table is up to date. */
void launches_flush(Launches *launches);
