/* Chooses a time between samples that keeps step with no common period of work.
 *
 * At exactly 49 Hz, every second is sampled at the same 49 moments, so most of a job that runs each
 * second is never seen. A slightly longer interval moves those moments on each time, and is still
 * one fixed period, so that samples × period stays exact and no timer has to change it. */
#pragma once

#include <stdint.h>

/* At least 1 s / `rate_hz`, and under 1% longer. A rate always gives the same interval. */
uint64_t lockstep_free_interval_ns(uint32_t rate_hz);
