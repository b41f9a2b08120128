#include "lib/select/part_functions.h"

Frame *part_functions_find(const StackTree *stacks) {
    Frame *innermost = g_new0(Frame, (size_t)stack_tree_size(stacks) + 1);
    for (uint32_t number = 1; number <= stack_tree_size(stacks); number++) {
        const Frame *frame = stack_tree_frame(stacks, number), *outer = &innermost[frame->caller];
        if (frame_is_function(frame))
            innermost[number] =
                runtime_function_is_built_in(stack_tree_function(stacks, frame)) ? *outer : *frame;
        else
            innermost[number] = *outer;
    }
    return innermost;
}
