/* Precise samples. The CPU notes the instruction that caused the event, and interrupts a little
 * later. The kernel then puts that address among the interrupt's registers, so the program counter
 * and the stack are of two instants. The first entry of the sample's chain is where the interrupt
 * came, and the stack is unwound from there. */
#pragma once

#include "daemon/frames/unwind_state.h"
#include "daemon/stacks/rule_finder.h"

/* Whether this machine is known to replace only the program counter: AMD's, and Intel's before Ice
 * Lake. On later ones, some kernels replace the other registers too. */
bool skid_spares_registers(void);

/* For an unwind whose `code` and `offset` are the interrupt's place, in that mapping of a file.
 * Sets `result`, and adds a gap unless the sample is known to be in the same function. Returns
 * false if a rule must be asked for first; `wanted` says which. */
bool skid_cross(const RuleFinder *finder, Unwind *unwind, const Mapping *mapping,
                bool spares_registers, StepResult *result);
