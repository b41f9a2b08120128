/* What one event's counter read on one CPU. lib/exact/exact_counts.h stores these. */
#pragma once

#include <stdint.h>

/* In place of a CPU: the sum over all, as in a recording of one command. */
#define EXACT_ALL_CPUS (-1)

typedef struct {
    uint64_t count; /* scaled for multiplexing in each slice and on each CPU, and then summed */
    uint64_t enabled_us, running_us;
    uint64_t uncounted_us; /* enabled in slices in which it never ran; `count` has nothing of it */
} ExactValue;

typedef struct {
    const char *event; /* borrowed */
    int32_t cpu;
    ExactValue value;
} ExactCount;
