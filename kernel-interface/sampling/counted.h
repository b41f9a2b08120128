/* Events that are counted and not sampled: on each CPU, or in one command and its descendants.
 *
 * Those that nobody asked for by name are *spare*. They give way where they would make a sampled
 * event share its counter, and their time there is reported as uncounted. */
#pragma once

#include "kernel-interface/sampling/sampler.h"

/* For a sampler whose CPUs are open. `options->follow` is the command, even if the whole machine is
 * sampled; the sampled events are then counted in it too, as spare ones. */
Counted *counted_open(const Sampler *sampler, const SamplerOptions *options, GPtrArray *notices,
                      GError **error);
void counted_free(Counted *counted);

/* For CPUs that come and go. These do nothing for a command, whose events go where it goes. */
bool counted_open_cpu(Counted *counted, int cpu, GError **error);
void counted_close_cpu(Counted *counted, int cpu);

/* Call it after the same was done to the sampled events. A command's exec enables its events. */
void counted_enable(Counted *counted, bool enabled);

/* Whether a sampled event's own counters are to give its exact counts. */
bool counted_leaves_to_meter(const Counted *counted, const SamplerMeter *meter);

/* Appends an ExactCount for each event and CPU, for the time since the last reading. Call it after
 * the sampled events were read, which sets each SamplerCpu's `is_crowded`. `has_worked` says that
 * the CPUs were busy for long enough to doubt a count of 0. Returns true the first time that spare
 * events have given way. */
bool counted_read(Counted *counted, uint64_t elapsed_ns, bool has_worked, GArray *counts);
