/* Reads a sampler's rings up to a moment. Rings share no order; the daemon's EventOrder makes
 * one. */
#pragma once

#include "kernel-interface/records/sample_parts.h"
#include "kernel-interface/sampling/sampler.h"

/* Call it when the sampler's poll_fd was readable. */
void drain_acknowledge(Sampler *sampler);

typedef void TaskRecordHandler(const TaskRecord *record, void *data);
typedef void SampleHandler(const Sample *sample, void *data);
typedef void NoteHandler(const HelperOutput *note, int cpu, void *data);

/* Passes on the records from before `until_ns`. If a ring is found full, returns the time from
 * which records may have been lost, long before the kernel says so; otherwise UINT64_MAX. */
uint64_t drain_task_records(Sampler *sampler, uint64_t until_ns, TaskRecordHandler *handle,
                            void *data);

/* Passes on one CPU's samples from before `until_ns`, and notes losses and throttling in the
 * sampler. Returns the time of the next sample, or UINT64_MAX if there is none yet. The in-kernel
 * helper's notes go to `handle_note`, unless that is NULL. */
uint64_t drain_samples(Sampler *sampler, SamplerCpu *cpu, uint64_t until_ns, SampleHandler *handle,
                       NoteHandler *handle_note, void *data);
