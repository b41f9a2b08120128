/* Puts the frames that a walker has read among the native frames of the same sample.
 *
 * Each run of frames (see lib/interpreters/walk_records.h) becomes the callers of the native frame
 * that runs it. A run with an anchor goes to the frame that holds that address. Runs without one
 * are paired with the evaluator's frames, if both stacks are whole and their numbers agree.
 *
 * Runs that get no place that way go outermost, behind a gap. Native frames beyond the evaluator's
 * next frame are then dropped, since those runs may lie between them. */
#pragma once

#include "daemon/runtimes/defined_functions.h"
#include "daemon/runtimes/runtime.h"
#include "lib/interpreters/interpreter.h"

/* Sets the unwind's `captured`, which is valid until the next call, and returns its header. NULL if
 * the sample has no sound record of a walk. */
const WalkHeader *interleaving_begin(Unwind *unwind, const Sample *sample);

typedef enum {
    FRAME_ELSEWHERE,
    FRAME_IN_INTERPRETER, /* in its file */
    FRAME_IN_EVALUATOR,
} FramePlace;

/* Leaves marks among the frames, so interleaving_finish() must follow. */
void interleaving_pass(Unwind *unwind, const NativeFrame *native, FramePlace place);

/* With no `functions`, it only removes the marks. */
StepResult interleaving_finish(Unwind *unwind, StepResult result, DefinedFunctions *functions,
                               const Interpreter *interpreter);
