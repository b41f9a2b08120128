/* What one event's counter read on one CPU. lib/exact/exact_counts.h stores these. */
#pragma once

#include <stdint.h>

/* In place of a CPU: the sum over all, as in a recording of one command. */
#define EXACT_ALL_CPUS (-1)

/* If the kernel says what one count is worth, the event's name is followed by this byte, that
 * number, a space and the unit, as in "power/energy-pkg/\x1f" "2.3283064365386963e-10 Joules". */
#define EXACT_SCALE_MARK '\x1f'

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
