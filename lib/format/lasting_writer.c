/* Takes out of a slice's waits what the journal has already. A wait is known by a hash of its
 * thread, its state and its whole stack, since each record numbers those afresh. */
#include <xxhash.h>

#include "lib/format/lasting.h"
#include "lib/format/path_links.h"

#define NOT_COPIED TASK_LEFT_OUT

struct LastingWaits {
    GHashTable *hashes; /* by tid, each in a pointer */
    uint64_t sequence;  /* of the slice */
    uint32_t n_slices;  /* since one that carried nothing over */
};

G_STATIC_ASSERT(sizeof(void *) == sizeof(uint64_t));

void lasting_waits_free(LastingWaits *lasting) {
    if (lasting)
        g_hash_table_unref(lasting->hashes);
    g_free(lasting);
}

static uint64_t mix(uint64_t hash, const void *bytes, size_t size) {
    return XXH3_64bits_withSeed(bytes, size, hash);
}

static uint64_t mix_text(uint64_t hash, const char *text) {
    return mix(hash + 1, text ?: "", text ? strlen(text) + 1 : 0);
}

static uint64_t mix_place(uint64_t hash, const Manifest *manifest, uint32_t image,
                          uint64_t offset) {
    return mix(mix(hash, &offset, sizeof offset), &manifest_image(manifest, image)->id,
               sizeof(ImageId));
}

static uint64_t mix_function(uint64_t hash, const StackTree *stacks, const Frame *frame) {
    const RuntimeFunction *function = stack_tree_function(stacks, frame);
    const uint32_t numbers[] = {function->language, function->first_line, frame_line(frame),
                                frame_is_inlined(frame)};
    return mix_text(mix_text(mix(hash, numbers, sizeof numbers), function->name), function->file);
}

/* For each frame, the hash of the stack that ends in it. */
static uint64_t *hash_stacks(const JournalRecord *waits) {
    uint32_t n = stack_tree_size(waits->stacks);
    uint64_t *hashes = g_new0(uint64_t, (size_t)n + 1);
    for (uint32_t i = 1; i <= n; i++) {
        const Frame *frame = stack_tree_frame(waits->stacks, i);
        uint64_t outer = hashes[frame->caller];
        hashes[i] = frame_is_function(frame)
                        ? mix_function(outer, waits->stacks, frame)
                        : mix_place(outer, waits->manifest, frame->image, frame->offset);
    }
    return hashes;
}

static uint64_t mix_task(uint64_t hash, const Task *task) {
    const char *const texts[] = {task->comm,           task->thread_comm, task->app,
                                 task->cgroup,         task->job,         task->rank,
                                 task->command,        task->ancestors,   task->user_name,
                                 task->container_name, task->pod};
    Task numbers = {task->pid,          task->tid,          task->born_ms,
                    .user = task->user, .wait = task->wait, .started_ms = task->started_ms};
    /* This fails when a task gains a field, which must then be hashed too. */
    G_STATIC_ASSERT(sizeof(Task) == 24 + sizeof texts + sizeof(User) + sizeof(TaskWait));
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        hash = mix_text(hash, texts[i]);
    return mix(hash, &numbers, sizeof numbers);
}

/* The record that is written, with only the tasks, images and frames that its counts use. */
typedef struct {
    const JournalRecord *from;
    JournalRecord *to;
    uint32_t *tasks, *images, *frames;
} Copy;

static uint32_t *map_new(size_t n) {
    return memset(g_new(uint32_t, n + 1), 0xff, (n + 1) * sizeof(uint32_t));
}

static uint32_t copy_image(Copy *copy, uint32_t image) {
    if (copy->images[image] == NOT_COPIED)
        copy->images[image] =
            manifest_copy_image(copy->to->manifest, manifest_image(copy->from->manifest, image));
    return copy->images[image];
}

/* Leaves the caller for copy_stacks(), so that images are numbered in the order of the rows. */
static void copy_row(Copy *copy, RecordCount row, uint64_t excess) {
    if (copy->tasks[row.task] == NOT_COPIED)
        copy->tasks[row.task] =
            manifest_add_task(copy->to->manifest, manifest_task(copy->from->manifest, row.task));
    row.task = copy->tasks[row.task];
    row.image = copy_image(copy, row.image);
    g_array_append_val(copy->to->counts, row);
    g_array_append_val(copy->to->excess, excess);
}

static void copy_stacks(Copy *copy) {
    const StackTree *stacks = copy->from->stacks;
    g_autofree bool *used = record_counts_used_frames(copy->to->counts, stacks);
    copy->frames[0] = 0;
    for (uint32_t i = 1; i <= stack_tree_size(stacks); i++) {
        const Frame *frame = stack_tree_frame(stacks, i);
        if (!used[i])
            continue;
        Frame own = frame_is_function(frame)
                        ? stack_tree_adopt(copy->to->stacks, stacks, frame)
                        : (Frame){frame->offset, copy_image(copy, frame->image), 0};
        own.caller = copy->frames[frame->caller];
        copy->frames[i] = stack_tree_add(copy->to->stacks, &own);
    }
    for (guint i = 0; i < copy->to->counts->len; i++) {
        RecordCount *row = &g_array_index(copy->to->counts, RecordCount, i);
        row->caller = copy->frames[row->caller];
    }
    for (uint32_t i = 0; i < copy->from->manifest->images->len; i++)
        if (copy->images[i] != NOT_COPIED)
            manifest_copy_links(copy->to->manifest, copy->images[i],
                                manifest_image(copy->from->manifest, i), copy->tasks);
}

/* Copies the rows that are not in `before`, and adds those that fill the slice to `after`. */
static void copy_rows(Copy *copy, GHashTable *before, GHashTable *after) {
    const Manifest *manifest = copy->from->manifest;
    const Meter *meter = manifest_meter(manifest, manifest_slice(manifest, 0), 0);
    g_autofree uint64_t *stack_hashes = hash_stacks(copy->from);
    for (guint i = 0; i < copy->from->counts->len; i++) {
        RecordCount row = g_array_index(copy->from->counts, RecordCount, i);
        uint64_t excess = g_array_index(copy->from->excess, uint64_t, i);
        const Task *task = manifest_task(manifest, row.task);
        void *tid = GINT_TO_POINTER(task->tid);
        if (row.samples * meter->period + excess == meter->enabled_ns && meter->enabled_ns > 0 &&
            task->tid > 0 && !g_hash_table_contains(after, tid)) {
            uint64_t place = mix_place(stack_hashes[row.caller], manifest, row.image, row.offset);
            void *hash = GSIZE_TO_POINTER(mix_task(place, task) | 1);
            g_hash_table_insert(after, tid, hash);
            if (before && g_hash_table_lookup(before, tid) == hash)
                continue;
            row.cpu = 0;
            row.samples = wait_looks(meter->enabled_ns, meter->period);
            excess = 0;
        }
        copy_row(copy, row, excess);
    }
}

static int compare_tids(const void *a, const void *b) {
    return (*(const int32_t *)a > *(const int32_t *)b) -
           (*(const int32_t *)a < *(const int32_t *)b);
}

/* With no look, nothing is known to have ended. */
static GArray *find_ended(GHashTable *before, GHashTable *after, bool has_looked) {
    GArray *ended = g_array_new(FALSE, FALSE, sizeof(int32_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, before);
    for (void *tid, *hash; g_hash_table_iter_next(&iterator, &tid, &hash);)
        if (!has_looked)
            g_hash_table_insert(after, tid, hash);
        else if (g_hash_table_lookup(after, tid) != hash)
            g_array_append_vals(ended, &(int32_t){GPOINTER_TO_INT(tid)}, 1);
    g_array_sort(ended, compare_tids);
    return ended;
}

GString *lasting_waits_encode(const JournalRecord *waits, const LastingWaits *before,
                              LastingWaits **after) {
    const Manifest *from = waits->manifest;
    Slice slice = *manifest_slice(from, 0);
    const Meter *meter = manifest_meter(from, &slice, 0);
    if (before &&
        (before->sequence + 1 != slice.sequence || before->n_slices == LASTING_MOST_SLICES))
        before = NULL;
    *after = g_new(LastingWaits, 1);
    **after = (LastingWaits){g_hash_table_new(NULL, NULL), slice.sequence,
                             before ? before->n_slices + 1 : 1};

    g_autoptr(JournalRecord) record = journal_record_new();
    record->excess = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    slice.host = manifest_add_host(record->manifest, manifest_host(from, slice.host));
    manifest_add_slice(record->manifest, &slice, meter);
    g_autofree uint32_t *tasks = map_new(from->tasks->len), *images = map_new(from->images->len);
    g_autofree uint32_t *frames = map_new(stack_tree_size(waits->stacks));
    Copy copy = {waits, record, tasks, images, frames};
    copy_rows(&copy, before ? before->hashes : NULL, (*after)->hashes);
    copy_stacks(&copy);
    if (before)
        record->manifest->ended_waits =
            find_ended(before->hashes, (*after)->hashes, meter->enabled_ns > 0);
    return journal_record_encode(record);
}
