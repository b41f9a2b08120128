/* Samples of a period that floats, as it does for the events that a recorded command's children
 * inherit. Each such sample says how many events it stands for, while a slice has one period for
 * each meter. So a sample is given a weight: the whole periods that its events complete, on its
 * CPU. Totals stay exact to a period, and no place is favoured. With a period near that of the
 * samples, nearly every weight is 1. */
#pragma once

#include "kernel-interface/sampling/sampler.h"

/* Whether the record is a sample that carries its period. */
bool weights_apply(const Sampler *sampler, const SamplerCpu *cpu,
                   const struct perf_event_header *header);
/* May be 0. */
uint64_t weights_take(const SamplerMeter *meter, Counter *counter, uint64_t events);

/* The period that suits the meter's samples that are still in the rings; 0 if there are none. */
uint64_t weights_suited_period(const Sampler *sampler, uint32_t meter);
/* Only while the open slice has no sample of the meter. */
void weights_set_period(Sampler *sampler, uint32_t meter, uint64_t period);
