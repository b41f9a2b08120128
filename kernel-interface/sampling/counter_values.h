/* From what a counter reads to an exact count. */
#pragma once

#include "kernel-interface/sampling/sampler.h"
#include "lib/base/exact_count.h"

/* What it has gained since this was last called; zeros if it cannot be read. */
CounterValue counter_advance(Counter *counter);

/* Whether it had a counter all the time. Counters are read one after another, which makes for small
 * differences that mean nothing. */
static inline bool counter_ran_throughout(uint64_t enabled_ns, uint64_t running_ns) {
    return running_ns >= enabled_ns - enabled_ns / 1000;
}

/* The name under which an event's counts are stored. As in perf, it gains :u if `flags` leave out
 * the kernel. It ends with any scale; see EXACT_SCALE_MARK. It lasts as long as the process. */
const char *counter_exact_name(const char *name, const EventCode *code, uint32_t flags);

/* Appends to an array of ExactCount, scaled for the time that it did not run. Appends nothing if it
 * was not enabled. */
void counter_add_exact(GArray *counts, const char *exact_name, int cpu, CounterValue delta);

/* Cycles and instructions rise with all work, unless they leave out a mode. */
bool counter_counts_all_work(const EventCode *code);
/* For such an event, after a time of work: if it stayed at 0 on all CPUs, as under some
 * hypervisors, marks it as uncounted. */
void counter_doubt_zeros(GArray *counts, const char *exact_name);
