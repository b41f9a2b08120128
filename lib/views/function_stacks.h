/* Stacks as the author of a program in a runtime's language thinks of them. A stack that has
 * functions of a runtime keeps only those, and its label if it is cut or failed. Its innermost
 * frame is then where a report by function has the sample. Other stacks stay as they are. */
#pragma once

#include "lib/query/named_stacks.h"

/* `asked` is NULL, or marks frames to keep in any case. Beneath the innermost function, what such a
 * frame calls is kept too. The result shares the frames, and some of its nodes have no samples. */
Stacks *function_stacks_new(const Stacks *stacks, const bool *asked);
