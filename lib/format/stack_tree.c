#include "lib/format/stack_tree.h"

#include "lib/base/hash.h"
#include "lib/format/read_memory.h"
#include "lib/format/section.h"

#define FRAMES_PER_BLOCK 65536
#define FRAME_MIN_BYTES 3

struct StackTree {
    GArray *frames; /* Frame; frame 0 is first */
    /* Open addressing over frame numbers. Built at the first addition that needs it, so that
     * readers do not pay for it. A frame that directly follows its caller is found there, and has
     * no slot: most new frames come in such chains. */
    uint32_t *slots;
    size_t n_slots, n_slotted;
};

StackTree *stack_tree_new(void) {
    StackTree *tree = g_new0(StackTree, 1);
    tree->frames = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(Frame)), &(Frame){0}, 1);
    return tree;
}

void stack_tree_free(StackTree *tree) {
    if (!tree)
        return;
    g_array_unref(tree->frames);
    g_free(tree->slots);
    g_free(tree);
}

uint32_t stack_tree_size(const StackTree *tree) {
    return tree->frames->len - 1;
}

const Frame *stack_tree_frame(const StackTree *tree, uint32_t number) {
    return &g_array_index(tree->frames, Frame, number);
}

static uint32_t *slot_of(const StackTree *tree, const Frame *frame) {
    uint64_t hash = hash_pair(frame->offset, (uint64_t)frame->image << 32 | frame->caller);
    for (size_t i = hash >> 32;; i++) {
        uint32_t *slot = &tree->slots[i & (tree->n_slots - 1)];
        if (*slot == 0 || memcmp(stack_tree_frame(tree, *slot), frame, sizeof *frame) == 0)
            return slot;
    }
}

static void build_slots(StackTree *tree) {
    tree->n_slotted = 0;
    for (uint32_t number = 1; number <= stack_tree_size(tree); number++)
        tree->n_slotted += stack_tree_frame(tree, number)->caller != number - 1;
    tree->n_slots = (size_t)4 << g_bit_storage(MAX(tree->n_slotted, 127));
    g_free(tree->slots);
    tree->slots = g_new0(uint32_t, tree->n_slots);
    for (uint32_t number = 1; number <= stack_tree_size(tree); number++)
        if (stack_tree_frame(tree, number)->caller != number - 1)
            *slot_of(tree, stack_tree_frame(tree, number)) = number;
}

static inline uint32_t look_up(StackTree *tree, const Frame *frame, bool may_add) {
    uint32_t size = stack_tree_size(tree);
    if (frame->caller == size)
        return may_add ? g_array_append_vals(tree->frames, frame, 1)->len - 1 : 0;
    if (frame->caller < size &&
        memcmp(stack_tree_frame(tree, frame->caller + 1), frame, sizeof *frame) == 0)
        return frame->caller + 1;
    if (tree->n_slotted * 2 >= tree->n_slots)
        build_slots(tree);
    uint32_t *slot = slot_of(tree, frame);
    if (*slot == 0 && may_add) {
        *slot = g_array_append_vals(tree->frames, frame, 1)->len - 1;
        tree->n_slotted++;
    }
    return *slot;
}

uint32_t stack_tree_add(StackTree *tree, const Frame *frame) {
    return look_up(tree, frame, true);
}

uint32_t stack_tree_find(StackTree *tree, const Frame *frame) {
    return look_up(tree, frame, false);
}

void stack_tree_shrink(StackTree *tree) {
    g_clear_pointer(&tree->slots, g_free);
    tree->n_slots = 0;
}

void stack_tree_encode(const StackTree *tree, GString *out) {
    stack_tree_encode_with(tree, out, EFFORT_USUAL);
}

void stack_tree_encode_with(const StackTree *tree, GString *out, BlockEffort effort) {
    for (uint32_t first = 1; first <= stack_tree_size(tree); first += FRAMES_PER_BLOCK) {
        uint32_t n = MIN(stack_tree_size(tree) - first + 1, FRAMES_PER_BLOCK);
        g_autoptr(GString) callers = g_string_new(NULL);
        g_autoptr(GString) places = g_string_new(NULL);
        for (uint32_t number = first; number < first + n; number++) {
            const Frame *frame = stack_tree_frame(tree, number);
            put_varint(callers, number - 1 - frame->caller);
            put_varint(places, frame->image);
            put_varint(places, frame->offset);
        }
        g_autoptr(GString) raw = g_string_new(NULL);
        put_span(raw, callers->str, callers->len);
        put_span(raw, places->str, places->len);
        block_append_with(out, BLOCK_STACKS, NULL, raw->str, raw->len, effort);
    }
}

static bool decode_frames(StackTree *tree, Cursor callers, Cursor places,
                          const Manifest *manifest) {
    while (cursor_left(&callers) > 0 && stack_tree_size(tree) < manifest->n_frames &&
           !places.failed) {
        Frame frame;
        frame.caller =
            stack_tree_size(tree) - cursor_below(&callers, (uint64_t)stack_tree_size(tree) + 1);
        frame.image = cursor_below(&places, manifest->images->len);
        frame.offset = cursor_varint(&places);
        g_array_append_val(tree->frames, frame);
    }
    return !callers.failed && !places.failed && cursor_left(&callers) == 0;
}

StackTree *stack_tree_read(Extent extent, const Manifest *manifest, GError **error) {
    g_autoptr(StackTree) tree = stack_tree_new();
    bool sound =
        blocks_can_hold(extent.end - extent.at, (uint64_t)FRAME_MIN_BYTES * manifest->n_frames);
    if (sound && !read_memory_check(READ_MEMORY_BYTES, manifest->n_frames * sizeof(Frame),
                                    extent.end - extent.at, error))
        return NULL;
    while (sound && extent.at < extent.end) {
        g_autoptr(GString) raw = block_read(&extent, BLOCK_STACKS, NULL, error);
        if (!raw)
            return NULL;
        Cursor in = cursor_over(raw->str, raw->len);
        Cursor callers = cursor_span(&in);
        Cursor places = cursor_span(&in);
        if (!sections_read(&in, &(Sections){0}, error))
            return NULL;
        sound = !in.failed && decode_frames(tree, callers, places, manifest);
    }
    if (!sound || stack_tree_size(tree) != manifest->n_frames) {
        error_set(error, ERROR_DAMAGED, "has malformed stacks");
        return NULL;
    }
    return g_steal_pointer(&tree);
}
