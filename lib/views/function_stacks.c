#include "lib/views/function_stacks.h"

/* What the path to one node becomes. */
typedef struct {
    uint32_t as_caller; /* if a function of a runtime follows it */
    uint32_t as_whole;  /* if none does */
    bool has_function;
} Path;

static uint32_t add_node(Stacks *stacks, const NamedFrame *frame, uint32_t caller) {
    return g_array_append_vals(stacks->nodes, &(StackNode){frame, caller}, 1)->len - 1;
}

static bool is_kept(const NamedFrame *frame) {
    const Function *function = frame->place.function;
    return frame->place.image->language &&
           !runtime_function_is_built_in(&(RuntimeFunction){
               function->language, function->linker_name, function->file, function->first_line});
}

static Path extend(Stacks *out, Path path, const NamedFrame *frame, const NamedFrame *caller,
                   const bool *asked) {
    if (is_kept(frame)) {
        uint32_t node = add_node(out, frame, path.as_caller);
        return (Path){node, node, true};
    }
    bool is_asked = asked && asked[frame->number];
    bool is_called = asked && caller && asked[caller->number] && !is_kept(caller);
    if (is_asked || (!caller && frame->place.image->kind == IMAGE_LABEL))
        path.as_caller = add_node(out, frame, path.as_caller);
    if (!path.has_function || is_asked || is_called)
        path.as_whole = add_node(out, frame, path.as_whole);
    return path;
}

Stacks *function_stacks_new(const Stacks *stacks, const bool *asked) {
    Stacks *out = g_memdup2(stacks, sizeof *stacks);
    g_ptr_array_ref(out->frames);
    out->nodes = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(StackNode)), 1);
    out->counts = g_array_copy(stacks->counts);
    g_autofree Path *paths = g_new0(Path, stacks->nodes->len);
    for (uint32_t i = 1; i < stacks->nodes->len; i++) {
        const StackNode *node = stacks_node(stacks, i);
        paths[i] = extend(out, paths[node->caller], node->frame,
                          stacks_node(stacks, node->caller)->frame, asked);
    }
    for (guint i = 0; i < out->counts->len; i++) {
        StackCount *count = &g_array_index(out->counts, StackCount, i);
        count->node = paths[count->node].as_whole;
    }
    return out;
}
