/* Tells a worker how to reach the file behind some mapped code. */
#pragma once

#include "daemon/tracking/processes.h"
#include "daemon/workers/jobs.h"

/* These are about the process that the code was last sampled in. */
bool mapped_code_is_still_mapped(const Processes *processes, const MappedCode *code);
bool mapped_code_is_program(const Processes *processes, const MappedCode *code);
pid_t mapped_code_live_thread(const Processes *processes, const MappedCode *code); /* or 0 */

/* How to reach it through that process, or else by its path. Leaves `tid` alone. */
void mapped_file_describe(Processes *processes, const MappedCode *code, pid_t pid,
                          MappedFile *mapped);
/* For JOB_IDENTIFY or JOB_KEEP. Only job_size() bytes are allocated. */
Job *file_job_new(Processes *processes, JobType type, const MappedCode *code);
