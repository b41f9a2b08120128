/* V8's code keeps frame pointers, but many builtins make no frame, and every function lacks one for
 * a few instructions. This follows the instructions from an interrupted one to tell which it is. */
#pragma once

#include "lib/runtimes/process_memory.h"
#include "lib/unwind/effect.h"
#include "lib/v8/v8_protocol.h"

#if defined(__aarch64__)
#define V8_INSTRUCTION_SET (&instruction_set_arm64)
#else
#define V8_INSTRUCTION_SET (&instruction_set_x86_64)
#endif

/* Only a builtin's computed jump is taken for a tail call: a regular expression backtracks so. */
V8Leaf v8_leaf_find(ProcessMemory *memory, const InstructionSet *set, uint64_t address,
                    bool is_builtin);

/* The address after the first call, if that is among the next few instructions; or 0. */
uint64_t v8_leaf_after_first_call(ProcessMemory *memory, const InstructionSet *set,
                                  uint64_t address);
