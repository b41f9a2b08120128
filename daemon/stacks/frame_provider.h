/* How a language's runtime gets its frames into a stack. The unwinder finds the native frames, and
 * shows each to the provider, which may put frames of its own in that place. */
#pragma once

#include "daemon/slice/open_slice.h"

typedef struct {
    OpenSlice *slice;       /* where the sample is counted */
    uint64_t time_ns;       /* of the sample */
    uint64_t address;       /* within the frame's instruction */
    const MappedCode *code; /* what is mapped there */
    MappedCode *generated;  /* its process's generated code; or NULL */
} NativeFrame;

typedef struct {
    /* Writes up to `most` frames, innermost first, and returns how many; `most` is at least 1.
     * Their images come from open_slice_code_number(). With 0, the native frame stays. */
    unsigned (*provide)(const NativeFrame *native, Frame *frames, unsigned most, void *data);
    void *data;
} FrameProvider;
