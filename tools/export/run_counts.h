/* Estimates from samples how often each instruction of a function ran, in relative terms.
 *
 * Samples fall mostly after slow instructions, while all those of a basic block run equally often.
 * So each gets the mean of its block. Where the image's code cannot be had or decoded, only the
 * sampled addresses are known, and each stands for a block of one instruction. */
#pragma once

#include "tools/export/one_image.h"

typedef struct {
    uint64_t address;
    uint64_t callee;  /* the target of a direct call; else 0 */
    uint64_t samples; /* at this very instruction */
    double runs;      /* in samples for each instruction */
    uint8_t size;
} RunCount;

bool run_counts_have_blocks(const OneImage *image);
/* RunCount, by address. The routine must have a function. */
GArray *run_counts_estimate(const OneImage *image, const Routine *routine);
