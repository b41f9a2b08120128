/* Completes the totals of a command that is sampled through inherited events. Those miss brief
 * threads and, without privilege, all time in the kernel.
 *
 * A thread's shortfall is what its counter shows beyond its samples. Shortfalls are summed for
 * each program, and the whole periods in a sum are added as one weighted sample with no address.
 * What cannot be traced to a thread is added when sampling stops. */
#pragma once

#include "daemon/tracking/processes.h"
#include "kernel-interface/sampling/sampler.h"

#define LABEL_UNSAMPLED "[unsampled]"

typedef struct Shortfall Shortfall;

/* `thread` is NULL if it is not known. */
typedef void ShortfallHandler(Thread *thread, uint32_t meter, uint64_t samples, void *data);

Shortfall *shortfall_new(Processes *processes, ShortfallHandler *add_samples, void *data);
void shortfall_free(Shortfall *self);

void shortfall_note_sample(Shortfall *self, const Sample *sample, const Sampler *sampler);
/* Call it once all samples from before `until_ns` are noted, and before exited threads expire. */
void shortfall_settle(Shortfall *self, const Sampler *sampler, uint64_t until_ns);
