/* Many processes, whose samples are spread as those of real programs are. README.md says how. The
 * same script always gives the same samples. */
#pragma once

#include "tests/simulation/kernel/line.h"
#include "tests/simulation/kernel/rings.h"

#define CROWD_STEP_NS 1000000

extern const Command crowd_commands[];

/* Call it for each CPU in each step, which gives the CPU to a thread. */
const Running *crowd_schedule(int cpu);
/* Where that thread is now. `stack` is filled unless it is NULL. */
uint64_t crowd_sample(int cpu, Stack *stack);
