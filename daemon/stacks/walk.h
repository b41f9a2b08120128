/* Steps from a frame to its caller, over a snapshot of registers and stack. Reads nothing else.
 *
 * A sample also has a chain: the return addresses that the kernel found by following frame pointers
 * from one record to the next. Where the snapshot ends, a walk may join the chain. */
#pragma once

#include "kernel-interface/records.h"
#include "lib/symbols/cfi.h"

typedef struct {
    uint64_t registers[CFI_REGISTERS + 2]; /* with CFI_CFA and CFI_PC */
    bool interrupted; /* the program counter is an instruction's, not a return address */
    bool after_call;  /* it is a return address, and not the end of a system call */
    bool sp_unknown;  /* arm64's frame records do not tell it */
    const uint8_t *bytes;
    uint64_t start, size; /* the addresses that `bytes` hold */

    const uint64_t *chain; /* what is left of it */
    size_t chain_length;
    uint64_t chain_record; /* where the first of those was read */
    bool on_chain;         /* only the program counter is known */
} Walk;

typedef enum {
    WALK_ON,
    WALK_ROOT,
    WALK_CUT, /* the rest of the stack is not in the snapshot */
    WALK_FAILED,
} WalkResult;

/* The sample must have registers. Borrows its bytes. */
void walk_begin(Walk *walk, const SampleStack *stack, SampleMode mode);

/* An address within the instruction that the frame is at. */
static inline uint64_t walk_address(const Walk *walk) {
    return walk->registers[CFI_PC] - !walk->interrupted;
}

/* Makes a rule quicker to apply, where that can be done. */
void walk_prepare_rule(CfiRule *rule);
/* After WALK_CUT, both leave the walk at its frame. */
WalkResult walk_by_rule(Walk *walk, const CfiRule *rule);
/* For code with no rule. [code_start, code_end) is the mapping that it is in. */
WalkResult walk_by_frame_pointer(Walk *walk, uint64_t code_start, uint64_t code_end);

/* Whether the frame pointer points at the record of the very frame that the rule describes. */
bool walk_owns_record(const Walk *walk, const CfiRule *rule);
/* Whether the return address may still be in the link register, which only arm64 has. */
bool walk_has_link(const Walk *walk);
/* If so, whether that register leaves it open that the frame has no record. */
bool walk_link_is_ambiguous(const Walk *walk, uint64_t code_start, uint64_t code_end);

/* Goes on to the return address in the record that the frame pointer points at. WALK_CUT if the
 * chain did not come by that record, or has ended. */
WalkResult walk_by_chain(Walk *walk);

/* The address of the call, if the word at that place in the snapshot were a return address. */
uint64_t walk_word_as_call(const Walk *walk, uint64_t place);

/* Narrows the snapshot to the bytes that are still needed. */
void walk_drop_passed(Walk *walk);
