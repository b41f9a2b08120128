/* Says what one frame in a JVM's code cache was running, and where its caller is. */
#pragma once

#include "daemon/frames/frame_step.h"
#include "daemon/runtimes/jvm_lookup.h"

/* What kind of frame the one before was. */
typedef enum {
    JVM_CALLEE_NATIVE, /* or none */
    JVM_CALLEE_STUB,
    JVM_CALLEE_METHOD,
} JvmCallee;

typedef struct {
    /* Innermost first, and possibly none. The scopes may point at `own`. */
    const CachedScope *scopes;
    uint32_t n_scopes;
    bool lacks_line; /* the first scope's line is not this frame's */
    CachedScope own;
    bool is_gap; /* a virtual thread's older frames are not on the stack */

    StepResult result;
    JvmCallee kind; /* as its caller's callee */
    uint64_t pc, sp, fp;
} JvmFrame;

static inline bool jvm_has_code_at(const JvmLayout *layout, uint64_t address) {
    return address >= layout->code_start && address < layout->code_end;
}

void jvm_frame_describe(JvmLookup *lookup, const FrameStep *step, JvmCallee callee,
                        JvmFrame *frame);
/* For a frame whose result is STEP_ON. */
void jvm_frame_leave(const JvmFrame *frame, FrameStep *step);

/* Asks about every word of the snapshot that could be a return address in the code cache, and about
 * the methods of those that could lead to an interpreted frame. */
void jvm_frames_guess(JvmLookup *lookup, const FrameStep *step);
