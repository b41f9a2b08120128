/* The call stacks of a part, as one tree. A count names the frame that called it, and each frame
 * its own caller, up to frame 0, which stands for no frame. A frame's number is above its
 * caller's. */
#pragma once

#include "lib/format/block.h"
#include "lib/format/function_table.h"
#include "lib/format/manifest.h"

/* A stack that did not reach its root has an IMAGE_LABEL with one of these paths as its outermost
 * frame. */
#define STACK_CUT "[stack cut]"       /* the snapshot, the depth or the queue ran out */
#define STACK_FAILED "[stack failed]" /* no unwind data, or a bad frame */
/* This one lies between two frames, where one or more callers may be missing. */
#define STACK_GAP "[stack gap]"

typedef struct {
    uint64_t offset; /* inside the call instruction */
    uint32_t image;  /* index into the manifest, or FRAME_FUNCTION */
    uint32_t caller;
} Frame;

/* A frame of a runtime's function is in no image. In place of an offset it has the function's
 * number in the tree's table, its line or else 0, and whether it was inlined into its caller. */
#define FRAME_FUNCTION UINT32_MAX
#define FRAME_LINE_LIMIT (UINT32_C(1) << 31)

static inline Frame frame_of_function(uint32_t function, uint32_t line, bool inlined) {
    uint32_t place = (line < FRAME_LINE_LIMIT ? line : 0) << 1 | inlined;
    return (Frame){(uint64_t)function << 32 | place, FRAME_FUNCTION, 0};
}

static inline bool frame_is_function(const Frame *frame) {
    return frame->image == FRAME_FUNCTION;
}

static inline uint32_t frame_function(const Frame *frame) {
    return frame->offset >> 32;
}

static inline uint32_t frame_line(const Frame *frame) {
    return (uint32_t)frame->offset >> 1;
}

static inline bool frame_is_inlined(const Frame *frame) {
    return frame->offset & 1;
}

typedef struct StackTree StackTree;

StackTree *stack_tree_new(void);
void stack_tree_free(StackTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackTree, stack_tree_free)

/* The frame's number; a new one only if the tree has no equal frame. O(1). */
uint32_t stack_tree_add(StackTree *tree, const Frame *frame);
uint32_t stack_tree_find(StackTree *tree, const Frame *frame); /* 0 if it has no equal frame */
/* Frees the look-up table. The next search builds it again. */
void stack_tree_shrink(StackTree *tree);
/* Frames are numbered from 1 to this. They lie in one array, after a frame 0 of zeros. */
uint32_t stack_tree_size(const StackTree *tree);
const Frame *stack_tree_frame(const StackTree *tree, uint32_t number);

/* Only the functions that a frame uses are stored. */
FunctionTable *stack_tree_functions(const StackTree *tree);
const RuntimeFunction *stack_tree_function(const StackTree *tree, const Frame *frame);
/* A function's frame of the tree `from`, as `tree` numbers the function. The caller is unchanged.
 */
Frame stack_tree_adopt(StackTree *tree, const StackTree *from, const Frame *frame);

void stack_tree_encode(const StackTree *tree, GString *out);
void stack_tree_encode_with(const StackTree *tree, GString *out, BlockEffort effort);
StackTree *stack_tree_read(Extent extent, const Manifest *manifest, GError **error);
