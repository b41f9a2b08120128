/* A sampler's use of the in-kernel helper.
 *
 * Two samplers exist at once during a reload, and share the loaded helper. It writes into the rings
 * of the one that is enabled. */
#pragma once

#include "kernel-interface/sampling/sampler.h"

/* Adds PERF_HELPER to the sampler's flags, or else says in `helper_refusal` why not. */
void sampler_helper_open(Sampler *sampler);
void sampler_helper_close(Sampler *sampler);

/* These do nothing without PERF_HELPER. The first fails with errno set. */
bool sampler_helper_open_cpu(const Sampler *sampler, SamplerCpu *cpu, int ring_fd);
void sampler_helper_enable_cpu(const Sampler *sampler, SamplerCpu *cpu);
void sampler_helper_close_cpu(const Sampler *sampler, SamplerCpu *cpu);

/* How many samples the kernel has discarded because of the helper, since the last call. */
uint64_t sampler_helper_take_discards(Sampler *sampler);

/* The settings for a program that takes this much of a stack, as in HelperSettings. */
HelperSettings helper_settings_make(uint32_t whole_stack_bytes, uint32_t stack_bytes);
