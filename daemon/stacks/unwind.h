/* Unwinds the stack of one sample, as far as the known images and rules allow. When it reaches
 * the outermost frame, it counts the sample. */
#pragma once

#include "daemon/stacks/rule_finder.h"
#include "daemon/stacks/unwind_queue.h"

typedef enum {
    WAITS_FOR_NOTHING,
    WAITS_FOR_IMAGE,
    WAITS_FOR_RULE,
    WAITS_FOR_RUNTIME,
} Wait;

typedef struct Unwinder Unwinder;

/* Borrows both. */
Unwinder *unwinder_new(const UnwindParts *parts, const RuleFinder *finder);
void unwinder_free(Unwinder *unwinder);

/* The unwinder has one frame buffer, so suspend or finish a stack before starting the next. A
 * sample that waits for nothing has been counted. The caller sets the fields from `slice` to
 * `is_starting`, `code` and `runtime`. */
Wait unwind_begin(Unwinder *unwinder, Unwind *unwind, const Sample *sample);
/* Gives it a copy of its frames, to be freed if it is never resumed. */
void unwind_suspend(Unwind *unwind);
Wait unwind_resume(Unwinder *unwinder, Unwind *unwind);
/* Counts it with the frames that it has. */
void unwind_finish(Unwinder *unwinder, Unwind *unwind, StepResult result);
