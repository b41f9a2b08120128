/* The ways by which a worker can reach the file of a source. */
#pragma once

#include "daemon/tracking/processes.h"
#include "daemon/workers/jobs.h"

/* These are about the process that the source was last sampled in. */
bool source_is_still_mapped(const Processes *processes, const Source *source);
bool source_is_program(const Processes *processes, const Source *source);
pid_t source_live_thread(const Processes *processes, const Source *source); /* or 0 */

/* For JOB_IDENTIFY or JOB_KEEP. Only job_size() bytes are allocated. */
Job *source_job_new(Processes *processes, JobType type, const Source *source);
