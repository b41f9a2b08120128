/* Makes up the totals of a command that is sampled through inherited events, which miss brief
 * threads and, without privilege, all time in the kernel.
 *
 * What a thread counted beyond its samples is owed to its program. Each whole period that a program
 * is owed is paid as one sample with no place. What cannot be traced to a thread is paid when
 * sampling stops. */
#pragma once

#include "daemon/tracking/processes.h"
#include "kernel-interface/sampling/sampler.h"

#define LABEL_UNSAMPLED "[unsampled]"

typedef struct Shortfall Shortfall;

/* `thread` is NULL if it is not known. */
typedef void ShortfallHandler(Thread *thread, uint32_t meter, uint64_t samples, void *data);

Shortfall *shortfall_new(Processes *processes, ShortfallHandler *pay, void *data);
void shortfall_free(Shortfall *self);

void shortfall_note_sample(Shortfall *self, const Sample *sample, const Sampler *sampler);
/* Call it once all samples from before `until_ns` are noted, and before exited threads expire. */
void shortfall_settle(Shortfall *self, const Sampler *sampler, uint64_t until_ns);
