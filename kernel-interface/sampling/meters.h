/* Chooses what to sample with: tries each requested event on this machine, steps down where the
 * kernel refuses, and explains what cannot be had. */
#pragma once

#include "kernel-interface/sampling/sampler.h"

bool meters_may_sample_machine(const Broker *broker, int cpu);

/* The PerfFlags that the kernel and our privilege allow. */
bool meters_probe_flags(const Broker *broker, const SamplerOptions *options, int cpu,
                        uint32_t *flags, GPtrArray *notices, GError **error);

/* An array of SamplerMeter that frees its members. `online` is an array of int. */
GArray *meters_choose(const Broker *broker, const SamplerOptions *options, const GArray *online,
                      uint32_t flags, GPtrArray *notices, GError **error);

bool meter_runs_on(const SamplerMeter *meter, int cpu);
/* False for a clock with :u or :k, which samples one mode but counts both. */
bool meter_counts_what_is_asked(const SamplerMeter *meter);
/* Whether they are opened as one group. Software events always run, so they join no counters. */
bool meters_share_group(const SamplerMeter *a, const SamplerMeter *b);
PerfRequest meter_request(const SamplerMeter *meter, int cpu, pid_t follow, uint32_t flags);

/* Turns errno, after an event could not be opened, into a cause and a remedy. */
bool meter_fail(const char *name, pid_t follow, GError **error);
/* Likewise, for an event that opens alone and was to join a group. */
bool meter_fail_in_group(const char *name, pid_t follow, GError **error);
