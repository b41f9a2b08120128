/* Finds the functions that lead an inclusive comparison. Private to changes.c.
 *
 * A rise that is most of a function's cost says more than the same rise in `main`, or in a function
 * that everything waits in. So a function scores its rise, times the share of its cost that rose.
 * Of those that score nearly best, the innermost one of the program leads. The stacks that have it
 * are then set aside, and the search goes on in the rest. Falls are treated likewise. */
#pragma once

#include "lib/views/changes.h"

/* A path from the root of a stack, with the change in whose row its last frame counts. */
typedef struct {
    uint32_t change;
    uint32_t caller; /* a lower number; path 0 stands for none */
} ChangePath;

typedef struct {
    uint32_t path;
    Side side;
    uint64_t count;
} ChangeStack;

/* Sets each change's `lead`, `score` and `depth`. */
void change_leads_find(Comparison *comparison, const GArray *paths, const GArray *stacks);
