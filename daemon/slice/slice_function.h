/* A function of a runtime as the collector holds it, and the making of its frames. Equal functions
 * are one object, whichever processes have them. Only the collector's thread may use these. */
#pragma once

#include "daemon/slice/open_slice.h"

typedef struct SliceFunction SliceFunction;

/* Returns a reference. The texts are copied, and cut as runtime_function_copy() says. */
SliceFunction *slice_function_get(const RuntimeFunction *function);
SliceFunction *slice_function_ref(SliceFunction *function);
void slice_function_unref(SliceFunction *function); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SliceFunction, slice_function_unref)

/* For a frame that exists but has no proven name. It is never freed, so the caller gets no
 * reference, but may take and drop one. */
SliceFunction *slice_function_unnamed(Language language);

const RuntimeFunction *slice_function_content(const SliceFunction *function);
size_t slice_function_bytes(const SliceFunction *function); /* in memory, for a cache's cap */

/* A frame for the slice's stacks, with no caller yet. `line` is 0 if unknown, and `inlined` says
 * that the function was inlined into its caller. The frame does not need the reference to last.
 * After a function's first frame in a slice, this costs one comparison. A slice whose functions
 * take more than OPEN_SLICE_FUNCTION_BYTES_MAX gives unnamed frames for new ones. */
Frame open_slice_function_frame(OpenSlice *slice, SliceFunction *function, uint32_t line,
                                bool inlined);
