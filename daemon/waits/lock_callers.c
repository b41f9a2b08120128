#include "daemon/waits/lock_callers.h"

/* Further out, a lock's function may have called something else that waits, such as a handler. */
#define USER_FRAMES_MAX 12

typedef struct {
    ImageId id;
    GBytes *ranges;    /* AddressRange, of offsets; NULL while a worker is asked */
    GPtrArray *askers; /* MappedCode *, whose slices wait for that */
    LockCallers *owner;
} LockImage;

struct LockCallers {
    Workers *workers;
    GHashTable *images;
};

static void image_free(void *data) {
    LockImage *image = data;
    g_clear_pointer(&image->ranges, g_bytes_unref);
    g_ptr_array_unref(image->askers);
    g_free(image);
}

LockCallers *lock_callers_new(Workers *workers) {
    LockCallers self = {workers,
                        g_hash_table_new_full(image_id_hash, image_id_equal, NULL, image_free)};
    return g_memdup2(&self, sizeof self);
}

void lock_callers_free(LockCallers *self) {
    g_hash_table_unref(self->images);
    g_free(self);
}

static void end_asking(void *data) {
    MappedCode *code = data;
    code->check.jobs--;
    mapped_code_unref(code);
}

static void on_answer(const JobResult *result, GBytes *bytes, void *data) {
    LockImage *image = data;
    if (result->outcome != JOB_DONE || !bytes ||
        g_bytes_get_size(bytes) > LOCK_FUNCTIONS_MAX * sizeof(AddressRange)) {
        g_hash_table_remove(image->owner->images, &image->id);
        return;
    }
    image->ranges = g_bytes_ref(bytes);
    g_ptr_array_set_size(image->askers, 0);
}

static gboolean is_answered(G_GNUC_UNUSED void *id, void *image, G_GNUC_UNUSED void *data) {
    return ((LockImage *)image)->ranges != NULL;
}

static void ask(LockCallers *self, MappedCode *code) {
    LockImage *image = g_hash_table_lookup(self->images, &code->id);
    if (image && (image->ranges || g_ptr_array_find(image->askers, code, NULL)))
        return;
    bool is_new = !image;
    if (is_new && g_hash_table_size(self->images) >= LOCK_IMAGES_MAX)
        g_hash_table_foreach_remove(self->images, is_answered, NULL);
    if (is_new) {
        image = g_new(LockImage, 1);
        *image = (LockImage){code->id, NULL, g_ptr_array_new_with_free_func(end_asking), self};
        g_hash_table_insert(self->images, &image->id, image);
    }
    code->check.jobs++;
    g_ptr_array_add(image->askers, mapped_code_ref(code));
    if (is_new)
        workers_submit(self->workers, &(Job){.type = JOB_LOCKS, .image = code->id}, URGENT,
                       on_answer, image);
}

static bool is_lock_place(const LockCallers *self, const MappedCode *code, uint64_t offset) {
    const LockImage *image = g_hash_table_lookup(self->images, &code->id);
    size_t size = 0;
    const AddressRange *ranges =
        image && image->ranges ? g_bytes_get_data(image->ranges, &size) : NULL;
    for (size_t i = 0; i < size / sizeof *ranges; i++)
        if (offset - code->base >= ranges[i].start && offset - code->base < ranges[i].end)
            return true;
    return false;
}

/* These park a thread just as their conditions do. */
static bool is_lock_function(const RuntimeFunction *function) {
    return function->language == LANGUAGE_JAVA &&
           (g_pattern_match_simple("java.util.concurrent.locks.Reentrant*Lock.lock",
                                   function->name) ||
            g_pattern_match_simple("java.util.concurrent.locks.Reentrant*Lock.lockInterruptibly",
                                   function->name));
}

static bool visit(LockCallers *self, const OpenSlice *slice, const SeenWait *wait, bool asks) {
    const StackTree *stacks = slice->record->stacks;
    Frame frame = {wait->key.offset, wait->key.image, wait->key.caller};
    for (unsigned depth = 0; depth < USER_FRAMES_MAX;
         frame = *stack_tree_frame(stacks, frame.caller)) {
        MappedCode *code = frame_is_function(&frame) ? NULL : slice->code_list->pdata[frame.image];
        bool is_file = code && code->kind == IMAGE_FILE;
        if (is_file && asks)
            ask(self, code);
        else if (is_file ? is_lock_place(self, code, frame.offset)
                         : !code && is_lock_function(stack_tree_function(stacks, &frame)))
            return true;
        depth += depth > 0 || is_file;
        if (!frame.caller)
            break;
    }
    return false;
}

void lock_callers_prepare(LockCallers *self, const OpenSlice *slice, const SeenWait *wait) {
    visit(self, slice, wait, true);
}

bool lock_callers_match(LockCallers *self, const OpenSlice *slice, const SeenWait *wait) {
    return visit(self, slice, wait, false);
}
