#include "lib/select/part_functions.h"

#include "lib/retention/pruning.h"

static bool hides_calls(const ImageEntry *image) {
    return image->kind == IMAGE_LABEL && image->paths->len > 0 &&
           g_str_equal(image->paths->pdata[0], RARE_CALLS);
}

static Frame unnamed_like(StackTree *stacks, const Frame *frame) {
    const RuntimeFunction *unnamed =
        runtime_function_unnamed(stack_tree_function(stacks, frame)->language);
    return frame_of_function(function_table_add(stack_tree_functions(stacks), unnamed), 0, false);
}

Frame *part_functions_find(StackTree *stacks, const Manifest *manifest) {
    Frame *innermost = g_new0(Frame, (size_t)stack_tree_size(stacks) + 1);
    for (uint32_t number = 1; number <= stack_tree_size(stacks); number++) {
        const Frame *frame = stack_tree_frame(stacks, number), *outer = &innermost[frame->caller];
        if (frame_is_function(frame))
            innermost[number] =
                runtime_function_is_built_in(stack_tree_function(stacks, frame)) ? *outer : *frame;
        else if (frame_is_function(outer) && hides_calls(manifest_image(manifest, frame->image)))
            innermost[number] = unnamed_like(stacks, outer);
        else
            innermost[number] = *outer;
    }
    return innermost;
}
