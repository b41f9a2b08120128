/* The frames that stacks start with and that only pass their samples on, such as _start,
 * __libc_start_main and Py_RunMain. They would be the first rows of every inclusive report.
 *
 * Such a frame has almost no samples of its own, and gives almost all others to one callee, unless
 * it is of the C library, which starts every thread. So have all frames outside it. The last frame
 * of the program's own in such a chain is not one of them, nor is a function of a runtime. */
#pragma once

#include "lib/query/named_stacks.h"

/* An interpreter's start and exit take a little of a short run. */
#define LEAST_PASSED_PERCENT 90

/* For each node, the samples that pass through it if it is such a frame, and otherwise 0. */
uint64_t *outer_frames_find(const Stacks *stacks);
