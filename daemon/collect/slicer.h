/* One sampling run, from a start to a stop, cut into slices. A slice ends when the wall clock
 * reaches a multiple of its length. It is timed by the monotonic clock, so setting the wall
 * clock loses nothing. If the daemon is held up past the end of a slice, the slice lasts until
 * the daemon runs again. */
#pragma once

#include "kernel-interface/sampling/sampler.h"

typedef struct Collector Collector; /* see collector.h */
typedef struct Slicer Slicer;

/* Takes the sampler, and drains it from the event loop. Until slicer_begin() there are only task
 * records. */
Slicer *slicer_new(Collector *collector, Sampler *sampler);
void slicer_begin(Slicer *slicer);
/* Stops the sampling, and closes the last slice. */
void slicer_end(Slicer *slicer);

/* Counts every sample taken so far; `cut` also closes the slice. */
void slicer_drain(Slicer *slicer);
void slicer_cut(Slicer *slicer);

const Sampler *slicer_sampler(const Slicer *slicer);
uint64_t slicer_meter_samples(const Slicer *slicer, uint32_t meter); /* in this run */
uint64_t slicer_open_samples(const Slicer *slicer);
