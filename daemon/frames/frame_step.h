/* Steps from a frame to its caller, using only a sample's copy of the registers and the stack
 * (its snapshot).
 *
 * A frame record is a saved frame pointer with a return address. A sample also has a chain: the
 * return addresses that the kernel found by going from one frame record to the next. Where the
 * snapshot ends, unwinding may go on along the chain. */
#pragma once

#include "kernel-interface/records/records.h"
#include "lib/unwind/cfi.h"

typedef struct {
    uint64_t registers[CFI_REGISTERS + 2]; /* with CFI_CFA and CFI_PC */
    bool interrupted; /* the program counter is an instruction's, not a return address */
    bool after_call;  /* it is a return address, and not the end of a system call */
    bool sp_unknown;  /* arm64's frame records do not tell it */
    const uint8_t *bytes;
    uint64_t start, size; /* the addresses that `bytes` hold */
    StackPiece outer;     /* beyond those, past a frame that was too large to copy */

    const uint64_t *chain; /* what is left of it */
    size_t chain_length;
    uint64_t chain_record; /* where the first of those was read */
    bool on_chain;         /* only the program counter is known */
} FrameStep;

typedef enum {
    STEP_ON,
    STEP_ROOT,
    STEP_CUT, /* the rest of the stack is not in the snapshot */
    STEP_FAILED,
} StepResult;

/* The sample must have registers. Borrows its bytes. */
void frame_step_begin(FrameStep *step, const SampleStack *stack, SampleMode mode);

/* An address within the instruction that the frame is at. */
static inline uint64_t frame_step_address(const FrameStep *step) {
    return step->registers[CFI_PC] - !step->interrupted;
}

/* Makes a rule quicker to apply, where that can be done. */
void frame_step_prepare_rule(CfiRule *rule);
/* After STEP_CUT, both leave `step` at the same frame. */
StepResult frame_step_by_rule(FrameStep *step, const CfiRule *rule);
/* For code with no rule. [code_start, code_end) is the mapping that it is in. */
StepResult frame_step_by_frame_pointer(FrameStep *step, uint64_t code_start, uint64_t code_end);

/* Whether the frame pointer points at the record of the very frame that the rule describes. */
bool frame_step_owns_record(const FrameStep *step, const CfiRule *rule);
/* Whether the return address may still be in the link register, which only arm64 has. */
bool frame_step_has_link(const FrameStep *step);
/* If so, whether that register leaves it open that the frame has no record. */
bool frame_step_link_is_ambiguous(const FrameStep *step, uint64_t code_start, uint64_t code_end);

/* Goes on to the return address in the record that the frame pointer points at. STEP_CUT if the
 * chain did not come by that record, or has ended. */
StepResult frame_step_by_chain(FrameStep *step);

/* False, with `*word` unchanged, if the snapshot does not have it. */
bool frame_step_read_word(const FrameStep *step, uint64_t address, uint64_t *word);
/* NULL unless one piece of the snapshot has them all. */
const uint8_t *frame_step_bytes(const FrameStep *step, uint64_t address, uint64_t size);
/* The address of the call, if the word at that place in the snapshot were a return address. */
uint64_t frame_step_word_as_call(const FrameStep *step, uint64_t place);

/* Narrows the snapshot to the bytes that are still needed. */
void frame_step_drop_passed(FrameStep *step);
