/* Scales samples by the share of time that their event ran on their own CPU.
 *
 * A sample's weight is its meter's. So where multiplexing differed between CPUs, a slice gets a
 * further meter of that event for each set of CPUs with about the same share. */
#pragma once

#include "daemon/slice/open_slice.h"
#include "kernel-interface/sampling/sampler.h"

/* `meters` is an array of Meter, which this changes and extends. `times` is an array of
 * MeterCpuTime, which it sorts. The slice must have had `scales_by_cpu` from its start. */
void cpu_meters_split(OpenSlice *slice, GArray *meters, GArray *times);

/* Moves each count to its CPU's meter. Counts keep their CPU only with SLICE_PER_CPU. */
void cpu_meters_assign(OpenSlice *slice);
