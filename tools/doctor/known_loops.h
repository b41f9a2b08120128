/* Loops in assembly language, whose instructions, branches and misses are known. Each exists twice,
 * so that samples can be checked against the share of the work that each copy was given. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    /* `turns` is at least 1. Returns the next `argument`, for the other copy to go on from. */
    uintptr_t (*run)(uint64_t turns, uintptr_t argument);
    const char *end; /* of its code */
} LoopCopy;

typedef struct {
    LoopCopy copies[2];
    /* Returns the first `argument` of up to LOOP_TURNS_MAX turns; NULL if any but 0 serves. */
    uintptr_t (*prepare)(char *memory, uint64_t turns);
} KnownLoop;

#define LOOP_TURNS_MAX 16384
#define LOOP_PAGES_MAX 256      /* the turns of loop_of_faults */
size_t loop_memory_bytes(void); /* for `prepare`, from mmap */

/* What one turn does. */
extern const KnownLoop loop_of_additions;  /* 16 instructions, of which 14 wait for one another */
extern const KnownLoop loop_of_branches;   /* 4 branches, all taken */
extern const KnownLoop loop_of_coin_flips; /* a branch on a random bit, so half a misprediction */
extern const KnownLoop loop_of_misses;     /* a load of a line that is in no cache */
extern const KnownLoop loop_of_faults;     /* a write to a page that is not there */
