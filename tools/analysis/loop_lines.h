/* The source lines of loops.
 *
 * A loop holds code that was inlined into it, and may itself have been inlined. Its lines are those
 * of the innermost function, inlined or real, that holds all of its jumps. */
#pragma once

#include "lib/query/loops.h"
#include "tools/analysis/instructions.h"

/* `innermost` has an index into `loops` for each instruction, where 0 is no loop. */
void loops_find_lines(Loop *loops, size_t n_loops, const Instructions *instructions,
                      const uint32_t *innermost, ImageNames *names);
