/* What a sampler's counters say about the time since they were last read. */
#pragma once

#include "kernel-interface/sampling/sampler.h"

typedef struct {
    uint64_t period;
    uint64_t enabled_ns, running_ns; /* equal unless the event was multiplexed */
    uint64_t throttled;              /* samples; an estimate */
    bool fell_silent;                /* the meter's `silence` is new */
} MeterReading;

typedef struct {
    uint64_t lost;
    uint64_t gap_ns;     /* time of CPUs whose events were dead, or did not count */
    bool counts_yielded; /* for the first time, default counts gave up their counters */
} SamplerReading;

/* Fills one MeterReading for each meter, and the sampler's `exact_counts` and `cpu_times`. Then
 * retunes the periods that were guessed. `elapsed_ns` and `busy_ns` are since the last reading, the
 * second summed over CPUs. */
SamplerReading sampler_read(Sampler *sampler, uint64_t elapsed_ns, uint64_t busy_ns,
                            MeterReading *readings);
