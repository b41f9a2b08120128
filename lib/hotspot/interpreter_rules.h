/* The rules of the JVM's interpreter. Its frames have frame pointers, so the task is to find the
 * instructions at which a method's frame is not yet built, or has been taken down. */
#pragma once

#include "lib/hotspot/frame_state.h"
#include "lib/hotspot/jvm_layout.h"

/* `code` is the whole interpreter. Returns an array of JvmRule. */
GArray *jvm_rules_of_interpreter(const Jvm *jvm, const JvmCode *code);
