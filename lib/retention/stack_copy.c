#include "lib/retention/stack_copy.h"

struct StackCopy {
    const StackTree *from;
    StackTree *to;
    ImageRenumbering *renumber;
    void *data;
    uint32_t *numbers; /* each frame's in `to`, or 0 */
    GArray *path;      /* uint32_t */
};

StackCopy *stack_copy_new(const StackTree *from, StackTree *to, ImageRenumbering *renumber,
                          void *data) {
    StackCopy *copy = g_new(StackCopy, 1);
    *copy = (StackCopy){from,
                        to,
                        renumber,
                        data,
                        g_new0(uint32_t, (size_t)stack_tree_size(from) + 1),
                        g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    return copy;
}

void stack_copy_free(StackCopy *copy) {
    if (!copy)
        return;
    g_free(copy->numbers);
    g_array_unref(copy->path);
    g_free(copy);
}

uint32_t stack_copy_add(StackCopy *copy, uint32_t frame) {
    g_array_set_size(copy->path, 0);
    for (; frame && !copy->numbers[frame]; frame = stack_tree_frame(copy->from, frame)->caller)
        g_array_append_val(copy->path, frame);
    uint32_t caller = copy->numbers[frame];
    for (guint i = copy->path->len; i-- > 0;) {
        frame = g_array_index(copy->path, uint32_t, i);
        const Frame *old = stack_tree_frame(copy->from, frame);
        Frame own = frame_is_function(old)
                        ? stack_tree_adopt(copy->to, copy->from, old)
                        : (Frame){old->offset, copy->renumber(old->image, copy->data), 0};
        own.caller = caller;
        caller = copy->numbers[frame] = stack_tree_add(copy->to, &own);
    }
    return caller;
}
