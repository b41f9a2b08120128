/* Works out how to reach the caller from each instruction of the JVM's generated code.
 *
 * The JVM records only the size of a finished frame. That is wrong in prologues and epilogues, and
 * wherever code pushes something. So the instructions are followed along every branch, from places
 * where the frame is known. Where paths disagree there is no rule. Each function returns an array
 * of JvmRule. */
#pragma once

#include "lib/hotspot/frame_state.h"
#include "lib/hotspot/jvm_blob.h"

GArray *jvm_rules_of_nmethod(const JvmCode *code, const JvmBlob *blob);
/* `starts_with_entry` is false for code that may begin with anything. */
GArray *jvm_rules_of_stub(const JvmCode *code, bool starts_with_entry);
/* Adapters move arguments between interpreted and compiled calls. */
GArray *jvm_rules_of_adapters(const JvmCode *code);
/* For code that never touches the stack. */
GArray *jvm_rules_without_frame(const InstructionSet *set);

/* The offset of the last call instruction; 0 if there is none. */
uint64_t jvm_code_last_call(const JvmCode *code);
