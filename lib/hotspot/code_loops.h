/* The loops of a piece of machine code. A loop is a branch back to some instruction, and all that
 * leads from there to the branch. One that can also be entered elsewhere is left out. */
#pragma once

#include "lib/hotspot/jvm_code.h"

#define LOOP_MEMBERS_MAX (1 << 18) /* of all loops together; with more, none is found */

/* Each loop is an array of its instructions' offsets, as uint32_t. The smallest come first. */
GPtrArray *jvm_code_loops(const JvmCode *code, uint64_t entry);
