/* The state of one sample whose stack is being unwound. The unwinder and the runtimes both add
 * frames to it. */
#pragma once

#include "daemon/frames/frame_step.h"
#include "daemon/slice/open_slice.h"

#define STACK_FRAMES_MAX 1024
#define UNWIND_NOTES 8

typedef struct {
    OpenSlice *slice;
    RecordCount key;
    uint64_t time_ns;
    pid_t pid, tid;
    AddressSpace *space; /* as it was then */
    MappedCode *generated;
    bool is_starting; /* its process has not yet mapped a C library since its exec */
    Frame *frames;    /* innermost first; their images are the slice's numbers for mapped code */
    guint n_frames;
    guint after_gap; /* how many there were when the latest STACK_GAP had been added */
    MappedCode *gap; /* that label */

    FrameStep step;
    bool noted;       /* the current frame is in `frames` already, or is the sample's own */
    MappedCode *code; /* of that frame */
    uint64_t offset;
    uint64_t wanted;          /* what to ask about, when it waits for a rule */
    uint64_t precise_address; /* the sample's, while `step` is at another; see skid.h */
    bool past_switch;         /* the chain has led across a switch of stacks */
    bool calls_file;          /* the frame before that one is in a file */
    bool by_table;            /* an unwind table led from there */

    struct RuntimeProcess *runtime; /* the one that names this sample's frames; or NULL */
    const uint8_t *captured;        /* what the in-kernel helper read for it at the sample */
    size_t n_captured;
    uint64_t notes[UNWIND_NOTES]; /* that runtime's own; zeros at first */
} Unwind;

/* Past STACK_FRAMES_MAX it adds nothing and returns false, and the stack will be marked as cut. */
static inline bool unwind_add_frame(Unwind *unwind, Frame frame) {
    bool has_room = unwind->n_frames < STACK_FRAMES_MAX;
    if (has_room)
        unwind->frames[unwind->n_frames++] = frame;
    return has_room;
}

static inline bool unwind_ends_in_gap(const Unwind *unwind) {
    return unwind->after_gap && unwind->after_gap == unwind->n_frames;
}

/* Says that callers may be missing before the next frame. */
static inline void unwind_add_gap(Unwind *unwind) {
    if (!unwind_ends_in_gap(unwind) &&
        unwind_add_frame(unwind, (Frame){0, open_slice_code_number(unwind->slice, unwind->gap), 0}))
        unwind->after_gap = unwind->n_frames;
}
