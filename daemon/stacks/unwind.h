/* Unwinds the stack of one sample, as far as the known images and rules allow. When it reaches
 * the outermost frame, it counts the sample. */
#pragma once

#include "daemon/stacks/frame_step.h"
#include "daemon/stacks/rule_finder.h"
#include "daemon/stacks/unwind_queue.h"

typedef enum {
    WAITS_FOR_NOTHING,
    WAITS_FOR_IMAGE,
    WAITS_FOR_RULE,
} Wait;

/* The state of one sample that is being unwound. */
typedef struct {
    OpenSlice *slice;
    RecordCount key;
    uint64_t time_ns;
    pid_t pid;
    AddressSpace *space; /* as it was then */
    MappedCode *generated;
    bool is_starting; /* its process has not yet mapped a C library since its exec */
    Frame *frames;    /* innermost first; their images are the slice's numbers for mapped code */
    guint n_frames;
    guint after_gap; /* how many there were when the latest STACK_GAP had been added */

    FrameStep step;
    bool noted;       /* the current frame is in `frames` already, or is the sample's own */
    MappedCode *code; /* of that frame */
    uint64_t offset;
    uint64_t wanted;  /* what to ask about, when it waits for a rule */
    bool past_switch; /* the chain has led across a switch of stacks */
    bool calls_file;  /* the frame before that one is in a file */
    bool by_table;    /* an unwind table led from there */
} Unwind;

typedef struct Unwinder Unwinder;

/* Borrows both. */
Unwinder *unwinder_new(const UnwindParts *parts, const RuleFinder *finder);
void unwinder_free(Unwinder *unwinder);

/* The unwinder has one frame buffer, so suspend or finish a stack before starting the next. A
 * sample that waits for nothing has been counted. The caller sets the fields from `slice` to
 * `generated`, and `code`. */
Wait unwind_begin(Unwinder *unwinder, Unwind *unwind, const Sample *sample);
/* Gives it a copy of its frames, to be freed if it is never resumed. */
void unwind_suspend(Unwind *unwind);
Wait unwind_resume(Unwinder *unwinder, Unwind *unwind);
/* Counts it with the frames that it has. */
void unwind_finish(Unwinder *unwinder, Unwind *unwind, StepResult result);
