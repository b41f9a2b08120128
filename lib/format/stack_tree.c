#include "lib/format/stack_tree.h"

#include "lib/base/hash.h"
#include "lib/base/read_memory.h"
#include "lib/format/section.h"
#include "lib/format/stack_functions.h"

#define FRAMES_PER_BLOCK 65536
#define FRAME_MIN_BYTES 3

struct StackTree {
    GArray *frames; /* Frame; frame 0 is first */
    /* Open addressing over frame numbers. Built at the first addition that needs it, so that
     * readers do not pay for it. A frame that directly follows its caller is found there, and has
     * no slot: most new frames come in such chains. */
    uint32_t *slots;
    size_t n_slots, n_slotted;
    FunctionTable *functions;
};

StackTree *stack_tree_new(void) {
    StackTree *tree = g_new0(StackTree, 1);
    tree->frames = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(Frame)), &(Frame){0}, 1);
    tree->functions = function_table_new();
    return tree;
}

void stack_tree_free(StackTree *tree) {
    if (!tree)
        return;
    g_array_unref(tree->frames);
    function_table_free(tree->functions);
    g_free(tree->slots);
    g_free(tree);
}

uint32_t stack_tree_size(const StackTree *tree) {
    return tree->frames->len - 1;
}

const Frame *stack_tree_frame(const StackTree *tree, uint32_t number) {
    return &g_array_index(tree->frames, Frame, number);
}

FunctionTable *stack_tree_functions(const StackTree *tree) {
    return tree->functions;
}

const RuntimeFunction *stack_tree_function(const StackTree *tree, const Frame *frame) {
    return function_table_get(tree->functions, frame_function(frame));
}

Frame stack_tree_adopt(StackTree *tree, const StackTree *from, const Frame *frame) {
    uint32_t function = function_table_add(tree->functions, stack_tree_function(from, frame));
    Frame own = frame_of_function(function, frame_line(frame), frame_is_inlined(frame));
    own.caller = frame->caller;
    return own;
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

/* Functions are stored in the order in which frames first use them. */
typedef struct {
    const StackTree *tree;
    uint32_t *stored; /* each function's number as stored, plus 1 */
    GArray *listed;   /* uint32_t: the reverse */
} Encoder;

/* A line is stored as its distance from the function's first, which takes one byte. */
static void put_function_frame(Encoder *encoder, const Frame *frame, GString *places) {
    uint32_t function = frame_function(frame), line = frame_line(frame);
    if (encoder->stored[function] == 0)
        encoder->stored[function] = g_array_append_val(encoder->listed, function)->len;
    int64_t distance = (int64_t)line - stack_tree_function(encoder->tree, frame)->first_line;
    put_varint(places, (uint64_t)(encoder->stored[function] - 1) << 1 | 1);
    put_varint(places, (line ? zigzag(distance) + 1 : 0) << 1 | frame_is_inlined(frame));
}

static void encode_block(Encoder *encoder, uint32_t first, uint32_t n, GString *raw) {
    const FunctionTable *functions = encoder->tree->functions;
    bool has_functions = false;
    for (uint32_t i = 0; function_table_size(functions) > 0 && i < n && !has_functions; i++)
        has_functions = frame_is_function(stack_tree_frame(encoder->tree, first + i));
    uint32_t n_before = encoder->listed->len;
    g_autoptr(GString) callers = g_string_new(NULL);
    g_autoptr(GString) places = g_string_new(NULL);
    for (uint32_t number = first; number < first + n; number++) {
        const Frame *frame = stack_tree_frame(encoder->tree, number);
        put_varint(callers, number - 1 - frame->caller);
        if (frame_is_function(frame)) {
            put_function_frame(encoder, frame, places);
        } else {
            put_varint(places, (uint64_t)frame->image << has_functions);
            put_varint(places, frame->offset);
        }
    }
    put_span(raw, callers->str, callers->len);
    put_span(raw, places->str, places->len);
    if (!has_functions)
        return;
    g_autoptr(GString) section = g_string_new(NULL);
    stack_functions_encode(functions, &g_array_index(encoder->listed, uint32_t, n_before),
                           encoder->listed->len - n_before, n_before, section);
    put_section(raw, SECTION_FUNCTIONS, SECTION_REQUIRED, section->str, section->len);
}

void stack_tree_encode_with(const StackTree *tree, GString *out, BlockEffort effort) {
    g_autofree uint32_t *stored = g_new0(uint32_t, function_table_size(tree->functions) + 1);
    g_autoptr(GArray) listed = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    Encoder encoder = {tree, stored, listed};
    for (uint32_t first = 1; first <= stack_tree_size(tree); first += FRAMES_PER_BLOCK) {
        g_autoptr(GString) raw = g_string_new(NULL);
        encode_block(&encoder, first, MIN(stack_tree_size(tree) - first + 1, FRAMES_PER_BLOCK),
                     raw);
        block_append_with(out, BLOCK_STACKS, NULL, raw->str, raw->len, effort);
    }
}

static Frame get_function_frame(const StackTree *tree, uint32_t function, Cursor *places) {
    uint64_t place = cursor_varint(places), distance = (place >> 1) - 1;
    uint64_t line = function_table_get(tree->functions, function)->first_line +
                    (distance >> 1 ^ -(distance & 1));
    if (place >> 1 == 0)
        line = 0;
    else if (line == 0 || line >= FRAME_LINE_LIMIT)
        cursor_fail(places);
    return frame_of_function(function, (uint32_t)line, place & 1);
}

/* `functions` gives each stored function's number in the tree; NULL for a block without any. */
static bool decode_frames(StackTree *tree, Cursor callers, Cursor places, const Manifest *manifest,
                          const GArray *functions) {
    while (cursor_left(&callers) > 0 && stack_tree_size(tree) < manifest->n_frames &&
           !places.failed) {
        uint64_t code = cursor_varint(&places), index = functions ? code >> 1 : code;
        bool is_function = functions && code & 1;
        if (index >= (is_function ? functions->len : manifest->images->len))
            return false;
        Frame frame =
            is_function
                ? get_function_frame(tree, g_array_index(functions, uint32_t, index), &places)
                : (Frame){cursor_varint(&places), (uint32_t)index, 0};
        frame.caller =
            stack_tree_size(tree) - cursor_below(&callers, (uint64_t)stack_tree_size(tree) + 1);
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
    uint64_t disk_bytes = extent.end - extent.at;
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    while (sound && extent.at < extent.end) {
        g_autoptr(GString) raw = block_read(&extent, BLOCK_STACKS, NULL, error);
        if (!raw)
            return NULL;
        Cursor in = cursor_over(raw->str, raw->len);
        Cursor callers = cursor_span(&in);
        Cursor places = cursor_span(&in);
        Sections sections;
        if (!sections_read(&in, &sections, error))
            return NULL;
        Cursor listed = sections.of[SECTION_FUNCTIONS];
        GError *refusal = NULL;
        sound = !in.failed &&
                (!listed.at || stack_functions_decode(listed, tree->functions, functions,
                                                      disk_bytes, &refusal)) &&
                decode_frames(tree, callers, places, manifest, listed.at ? functions : NULL);
        if (refusal) {
            g_propagate_error(error, refusal);
            return NULL;
        }
    }
    if (!sound || stack_tree_size(tree) != manifest->n_frames) {
        error_set(error, ERROR_DAMAGED, "has malformed stacks");
        return NULL;
    }
    return g_steal_pointer(&tree);
}
