/* The innermost function of a runtime that each stack of a part has. */
#pragma once

#include "lib/format/stack_tree.h"

/* An array with an entry for each frame from 0: a copy of the nearest frame of a function, which is
 * the frame itself or one of its callers, or zeros if there is none. */
Frame *part_functions_find(const StackTree *stacks);
