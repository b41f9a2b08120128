#include "daemon/waits/kept_stacks.h"

#define FRAME_BYTES 48 /* with its place in the look-up table, and room to grow */
#define NOT_YET UINT32_MAX

typedef struct {
    uint32_t number;
    bool is_flawed; /* it, or one of its callers */
} Copy;

typedef struct {
    uint32_t frame; /* the innermost */
    uint32_t state;
} Leaf;

struct KeptStacks {
    HeldImages *held_images;
    StackTree *tree;      /* its images are indexes into `code_list` */
    GPtrArray *code_list; /* MappedCode * */
    GArray *leaves;       /* Leaf: by a wait's number */
    GArray *copies;       /* Copy: by a frame's number in the tree that is being copied from */
    GArray *chain;        /* uint32_t: the frames of one stack that have no copy yet */
    bool is_restoring;

    /* While stacks are added. */
    GHashTable *numbers; /* in `code_list`, by the slice's code or by an image of `named` */
    Manifest *named;
    uint32_t *named_images; /* by the slice's number of the code */
    GHashTable *user_bytes;
    MappedCode *cut;
};

KeptStacks *kept_stacks_new(HeldImages *held_images) {
    KeptStacks *self = g_new(KeptStacks, 1);
    *self = (KeptStacks){
        .held_images = held_images,
        .tree = stack_tree_new(),
        .code_list = g_ptr_array_new_with_free_func((GDestroyNotify)mapped_code_unref),
        .leaves = g_array_new(FALSE, TRUE, sizeof(Leaf)),
        .copies = g_array_new(FALSE, TRUE, sizeof(Copy)),
        .chain = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .numbers = g_hash_table_new(NULL, NULL),
        .named = manifest_new(),
        .user_bytes = g_hash_table_new(NULL, NULL),
        .cut = mapped_code_new(IMAGE_LABEL, STACK_CUT),
    };
    return self;
}

void kept_stacks_free(KeptStacks *self) {
    if (!self)
        return;
    stack_tree_free(self->tree);
    g_ptr_array_unref(self->code_list);
    g_array_unref(self->leaves);
    g_array_unref(self->copies);
    g_array_unref(self->chain);
    g_hash_table_unref(self->numbers);
    manifest_free(self->named);
    g_free(self->named_images);
    g_hash_table_unref(self->user_bytes);
    mapped_code_unref(self->cut);
    g_free(self);
}

static Copy *copy_of(const KeptStacks *self, uint32_t number) {
    return &g_array_index(self->copies, Copy, number);
}

/* Lists the frames from `number` outward that have no copy yet. */
static void list_chain(KeptStacks *self, const StackTree *from, uint32_t number) {
    g_array_set_size(self->copies, MAX(self->copies->len, stack_tree_size(from) + 1));
    g_array_set_size(self->chain, 0);
    for (; number && !copy_of(self, number)->number;
         number = stack_tree_frame(from, number)->caller)
        g_array_append_val(self->chain, number);
}

static uint32_t number_code(KeptStacks *self, MappedCode *code) {
    void *number;
    if (!g_hash_table_lookup_extended(self->numbers, code, NULL, &number)) {
        number = GUINT_TO_POINTER(self->code_list->len);
        g_hash_table_insert(self->numbers, code, number);
        g_ptr_array_add(self->code_list, mapped_code_ref(code));
    }
    return GPOINTER_TO_UINT(number);
}

/* The keys of images are odd, as no pointer is. */
static uint32_t number_image(KeptStacks *self, uint32_t image) {
    void *number;
    if (g_hash_table_lookup_extended(self->numbers, GUINT_TO_POINTER(2 * image + 1), NULL, &number))
        return GPOINTER_TO_UINT(number);
    const ImageEntry *entry = manifest_image(self->named, image);
    MappedCode *code =
        mapped_code_new(entry->kind, entry->paths->len > 0 ? entry->paths->pdata[0] : NULL);
    if (image_kind_has_index(entry->kind))
        mapped_code_identify(code, entry->kind, &entry->id, self->held_images);
    code->is_named = true;
    g_hash_table_insert(self->numbers, GUINT_TO_POINTER(2 * image + 1),
                        GUINT_TO_POINTER(self->code_list->len));
    g_ptr_array_add(self->code_list, code);
    return self->code_list->len - 1;
}

/* A file stays the mapped code that it is, which has its path and can be found again. */
static Frame name_frame(KeptStacks *self, const OpenSlice *slice, const OpenSliceNaming *naming,
                        Frame frame) {
    if (frame_is_function(&frame))
        return stack_tree_adopt(self->tree, slice->record->stacks, &frame);
    MappedCode *code = slice->code_list->pdata[frame.image];
    if (mapped_code_is_file(code))
        return (Frame){frame.offset, number_code(self, code), 0};
    open_slice_name_place(slice, naming, self->named, self->named_images, &frame);
    MappedCode *library = code->moves.stands_for;
    if (library && manifest_image(self->named, frame.image)->kind != IMAGE_UNKNOWN)
        return (Frame){frame.offset + library->base, number_code(self, library), 0};
    return (Frame){frame.offset, number_image(self, frame.image), 0};
}

static bool is_flawed(const KeptStacks *self, const Frame *frame) {
    if (frame_is_function(frame))
        return runtime_function_is_unnamed(stack_tree_function(self->tree, frame));
    const MappedCode *code = self->code_list->pdata[frame->image];
    return !image_kind_has_index(code->kind) && g_strcmp0(code->path, STACK_GAP) != 0;
}

static size_t bytes_used(const KeptStacks *self) {
    return (size_t)stack_tree_size(self->tree) * FRAME_BYTES +
           function_table_bytes(stack_tree_functions(self->tree));
}

static Copy keep_callers(KeptStacks *self, const OpenSlice *slice, const OpenSliceNaming *naming,
                         const SeenWait *wait) {
    const StackTree *from = slice->record->stacks;
    list_chain(self, from, wait->key.caller);
    if (self->chain->len == 0)
        return *copy_of(self, wait->key.caller);
    void *user = GUINT_TO_POINTER(wait->uid);
    size_t before = bytes_used(self);
    size_t own = GPOINTER_TO_SIZE(g_hash_table_lookup(self->user_bytes, user));
    if (before > KEPT_STACKS_BYTES_MAX / (own > KEPT_STACKS_BYTES_PER_USER ? 2 : 1))
        return (Copy){stack_tree_add(self->tree, &(Frame){0, number_code(self, self->cut), 0}),
                      false};
    for (guint i = self->chain->len; i > 0; i--) {
        uint32_t number = g_array_index(self->chain, uint32_t, i - 1);
        const Frame *own_frame = stack_tree_frame(from, number);
        Copy caller = *copy_of(self, own_frame->caller);
        Frame frame = name_frame(self, slice, naming, *own_frame);
        frame.caller = caller.number;
        *copy_of(self, number) =
            (Copy){stack_tree_add(self->tree, &frame), caller.is_flawed || is_flawed(self, &frame)};
    }
    g_hash_table_insert(self->user_bytes, user, GSIZE_TO_POINTER(own + bytes_used(self) - before));
    return *copy_of(self, wait->key.caller);
}

bool kept_stacks_add(KeptStacks *self, const OpenSlice *slice, const OpenSliceNaming *naming,
                     const SeenWait *wait) {
    if (!self->named_images) {
        size_t size = (slice->code_list->len + 1) * sizeof(uint32_t);
        self->named_images = memset(g_malloc(size), (uint8_t)NOT_YET, size);
    }
    Copy caller = keep_callers(self, slice, naming, wait);
    Frame leaf = name_frame(self, slice, naming, (Frame){wait->key.offset, wait->key.image, 0});
    leaf.caller = caller.number;
    g_array_set_size(self->leaves, MAX(self->leaves->len, wait->goes_on_as + 1));
    g_array_index(self->leaves, Leaf, wait->goes_on_as) =
        (Leaf){stack_tree_add(self->tree, &leaf), wait->wait.state};
    return !caller.is_flawed && !is_flawed(self, &leaf);
}

static Frame restore_frame(const KeptStacks *self, OpenSlice *slice, uint32_t number) {
    Frame frame = *stack_tree_frame(self->tree, number);
    if (frame_is_function(&frame))
        frame = stack_tree_adopt(slice->record->stacks, self->tree, &frame);
    else
        frame.image = open_slice_code_number(slice, self->code_list->pdata[frame.image]);
    frame.caller = copy_of(self, frame.caller)->number;
    return frame;
}

void kept_stacks_restore(KeptStacks *self, OpenSlice *slice, SeenWait *wait) {
    if (!self->is_restoring)
        g_array_set_size(self->copies, 0);
    self->is_restoring = true;
    uint32_t leaf = g_array_index(self->leaves, Leaf, wait->came_as).frame;
    wait->wait.state = g_array_index(self->leaves, Leaf, wait->came_as).state;
    list_chain(self, self->tree, stack_tree_frame(self->tree, leaf)->caller);
    for (guint i = self->chain->len; i > 0; i--) {
        uint32_t number = g_array_index(self->chain, uint32_t, i - 1);
        Frame frame = restore_frame(self, slice, number);
        copy_of(self, number)->number = stack_tree_add(slice->record->stacks, &frame);
    }
    Frame frame = restore_frame(self, slice, leaf);
    wait->key.offset = frame.offset;
    wait->key.image = frame.image;
    wait->key.caller = frame.caller;
}
