#include "daemon/tally.h"

#include "daemon/filter.h"
#include "daemon/naming/kernel_map.h"
#include "daemon/source_tasks.h"
#include "lib/store/path_links.h"

#define NOT_YET UINT32_MAX

static void tally_task_clear(void *entry) {
    program_unref(((TallyTask *)entry)->program);
}

static guint image_hash(gconstpointer source) {
    return image_id_hash(&((const Source *)source)->id);
}

static gboolean image_equal(gconstpointer left, gconstpointer right) {
    const Source *a = left, *b = right;
    return a->path == b->path && image_id_equal(&a->id, &b->id) && a->base == b->base &&
           a->vouched_stamp == b->vouched_stamp;
}

Tally *tally_new(uint64_t stamp, uint64_t start_ns, uint64_t longest_ns) {
    Tally *tally = g_new(Tally, 1);
    *tally = (Tally){
        .record = record_new(),
        .sources = g_ptr_array_new_with_free_func((GDestroyNotify)source_unref),
        .tasks = g_array_new(FALSE, FALSE, sizeof(TallyTask)),
        .stamp = stamp,
        .start_ns = start_ns,
        .longest_ns = longest_ns,
        .end_ns = UINT64_MAX,
        .source_numbers = g_hash_table_new(NULL, NULL),
        .image_numbers = g_hash_table_new(image_hash, image_equal),
        .long_paths = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)g_ref_string_release, NULL),
        .log = count_log_new(),
    };
    g_array_set_clear_func(tally->tasks, tally_task_clear);
    return tally;
}

void tally_free(Tally *tally) {
    if (!tally)
        return;
    record_free(tally->record);
    g_ptr_array_unref(tally->sources);
    g_array_unref(tally->tasks);
    g_hash_table_unref(tally->source_numbers);
    g_hash_table_unref(tally->image_numbers);
    g_hash_table_unref(tally->long_paths);
    count_log_free(tally->log);
    g_free(tally);
}

size_t tally_size(const Tally *tally) {
    return count_log_size(tally->log) + stack_tree_size(tally->record->stacks);
}

bool tally_is_full(const Tally *tally) {
    return tally_size(tally) >= TALLY_COUNTS_MAX;
}

bool tally_admit_path(Tally *tally, char *path) {
    size_t excess = path_excess_bytes(path);
    if (excess == 0 || g_hash_table_contains(tally->long_paths, path))
        return true;
    if (tally->path_excess_bytes + excess > TALLY_PATH_EXCESS_BYTES_MAX)
        return false;
    tally->path_excess_bytes += excess;
    return g_hash_table_add(tally->long_paths, g_ref_string_acquire(path));
}

/* A source remembers its number in one tally, but a waiting sample may be counted in an older.
 * Every process has its own source for a library. Once settled they share a number, and thereby
 * their frames; but one whose binary may be copied is listed too, so that the slice waits for that.
 */
void tally_add_source(Tally *tally, Source *source) {
    bool settled = source->state == SOURCE_SETTLED && source->kind == IMAGE_FILE;
    GHashTable *numbers = settled ? tally->image_numbers : tally->source_numbers;
    void *number;
    bool known = g_hash_table_lookup_extended(numbers, source, NULL, &number);
    if (!known) {
        number = GUINT_TO_POINTER(tally->sources->len);
        g_hash_table_insert(numbers, source, number);
    }
    if (!known || (settled && source->has_dwarf &&
                   g_hash_table_insert(tally->source_numbers, source, number)))
        g_ptr_array_add(tally->sources, source_ref(source));
    source->slice_stamp = tally->stamp;
    source->number = GPOINTER_TO_UINT(number);
}

static const char *own_string(Tally *tally, const char *text) {
    return text && *text ? manifest_intern(tally->record->manifest, text) : NULL;
}

uint32_t tally_add_task(Tally *tally, const Task *task, Program *program) {
    TallyTask entry = {*task, program ? g_rc_box_acquire(program) : NULL};
    entry.task.comm = own_string(tally, task->comm);
    entry.task.thread_comm = own_string(tally, task->thread_comm);
    entry.task.app = own_string(tally, task->app);
    entry.task.cgroup = own_string(tally, task->cgroup);
    return g_array_append_val(tally->tasks, entry)->len - 1;
}

GArray *tally_offsets_of(Tally *tally, const Source *source) {
    GArray *offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    void *number;
    if (!g_hash_table_lookup_extended(tally->source_numbers, source, NULL, &number))
        return offsets;
    count_log_list_offsets(tally->log, GPOINTER_TO_UINT(number), offsets);
    const StackTree *stacks = tally->record->stacks;
    for (uint32_t i = 1; i <= stack_tree_size(stacks); i++)
        if (stack_tree_frame(stacks, i)->image == GPOINTER_TO_UINT(number))
            g_array_append_vals(offsets, &stack_tree_frame(stacks, i)->offset, 1);
    return offsets;
}

/* Only what is used gets into the manifest, so these fill up as they are asked. */
typedef struct {
    const Tally *tally;
    const TallyNaming *naming;
    Manifest *manifest;
    uint32_t *images, *tasks;
} Namer;

static const KernelRegion *region_at(const Namer *namer, uint64_t *offset) {
    const GArray *regions = namer->naming->regions;
    return regions ? kernel_region_of_sample(regions, namer->tally, offset) : NULL;
}

static uint32_t add_image(Namer *namer, const Source *source) {
    ImageId id = source_image_id(source);
    return manifest_add_image(namer->manifest, &id, source->kind, source->path);
}

static uint64_t image_offset(const Source *source, uint64_t counted) {
    bool has_offsets = source->kind != IMAGE_LABEL && source->kind != IMAGE_UNKNOWN;
    return has_offsets ? counted - source->base : 0;
}

/* From a source's number and what was counted against it, to an image's index and offset. */
static void name_place(Namer *namer, uint32_t *image, uint64_t *offset) {
    const TallyNaming *naming = namer->naming;
    const Source *source = namer->tally->sources->pdata[*image];
    const KernelRegion *region = source == naming->dynamic ? region_at(namer, offset) : NULL;
    if (region) {
        *image = manifest_add_image(namer->manifest, &region->id, IMAGE_MODULE, region->path);
        return;
    }
    if (source->stands_for && MIN(timed_offset_span(namer->tally, *offset).last_ns,
                                  source->sampled_ns) <= source->present_ns) {
        source = source->stands_for;
        *image = add_image(namer, source);
        *offset = image_offset(source, timed_offset_plain(*offset));
        return;
    }
    if (namer->images[*image] == NOT_YET)
        namer->images[*image] = add_image(namer, source);
    *image = namer->images[*image];
    *offset = source->kind == IMAGE_JIT
                  ? naming->jit_offset(namer->tally, source, *offset, naming->data)
                  : image_offset(source, *offset);
}

static uint32_t name_task(Namer *namer, uint32_t number) {
    if (namer->tasks[number] == NOT_YET) {
        const TallyTask *entry = &g_array_index(namer->tally->tasks, TallyTask, number);
        Task task = entry->task;
        if (entry->program) {
            task.app = entry->program->path;
            task.job = program_origin(entry->program)->job;
            task.rank = program_origin(entry->program)->rank;
            task.user = entry->program->user_pid == task.pid ? entry->program->user : (User){0};
        }
        namer->tasks[number] = manifest_add_task(namer->manifest, &task);
    }
    return namer->tasks[number];
}

/* Whether a module is wanted can be told only now that it has a name. */
static bool is_unwanted_module(const Namer *namer, const RecordCount *count) {
    const TallyNaming *naming = namer->naming;
    if (namer->tally->sources->pdata[count->image] != naming->dynamic)
        return false;
    const KernelRegion *region = region_at(namer, &(uint64_t){count->offset});
    return !filter_keeps_image(naming->config, region ? region->path : naming->dynamic->path);
}

/* Returns each frame's new number. Frames of different processes' sources become one here. */
static uint32_t *name_frames(Namer *namer, Record *record) {
    g_autoptr(StackTree) counted = record->stacks;
    record->stacks = stack_tree_new();
    uint32_t *numbers = g_new0(uint32_t, (size_t)stack_tree_size(counted) + 1);
    for (uint32_t i = 1; i <= stack_tree_size(counted); i++) {
        Frame frame = *stack_tree_frame(counted, i);
        name_place(namer, &frame.image, &frame.offset);
        frame.caller = numbers[frame.caller];
        numbers[i] = stack_tree_add(record->stacks, &frame);
    }
    return numbers;
}

static uint32_t *numbers_new(size_t n) {
    return memset(g_new(uint32_t, n + 1), 0xff, (n + 1) * sizeof(uint32_t));
}

static bool name_group(RecordCount *group, void *data) {
    Namer *namer = data;
    const Source *source = namer->tally->sources->pdata[group->image];
    if (source == namer->naming->dynamic || source->kind == IMAGE_JIT ||
        source->kind == IMAGE_LABEL || source->kind == IMAGE_UNKNOWN || source->base)
        return false;
    group->task = name_task(namer, group->task);
    name_place(namer, &group->image, &group->offset);
    return true;
}

static void name_count(RecordCount *count, void *data) {
    Namer *namer = data;
    if (is_unwanted_module(namer, count)) {
        count->image = manifest_add_label(namer->manifest, LABEL_FILTERED);
        count->task =
            manifest_add_task(namer->manifest, &(Task){.pid = PID_UNKNOWN, .tid = PID_UNKNOWN});
        count->offset = count->caller = 0;
        return;
    }
    count->task = name_task(namer, count->task);
    name_place(namer, &count->image, &count->offset);
}

static void link_paths(const Namer *namer, const GArray *pairs) {
    for (guint i = 0; i < pairs->len; i++) {
        SourceTask pair = g_array_index(pairs, SourceTask, i);
        const Source *source = namer->tally->sources->pdata[pair.source];
        uint32_t image = namer->images[pair.source], task = namer->tasks[pair.task];
        if (source->kind == IMAGE_FILE && image != NOT_YET && task != NOT_YET)
            manifest_link_path(namer->manifest, image, source->path, task);
    }
}

Record *tally_finish(Tally *tally, const TallyNaming *naming) {
    Record *record = tally->record;
    g_autofree uint32_t *images = numbers_new(tally->sources->len);
    g_autofree uint32_t *tasks = numbers_new(tally->tasks->len);
    Namer namer = {tally, naming, record->manifest, images, tasks};
    g_autoptr(GArray) pairs = source_tasks_find(tally->log, record->stacks, tally->sources->len);
    g_autofree uint32_t *frames =
        stack_tree_size(record->stacks) ? name_frames(&namer, record) : NULL;
    count_log_pack(tally->log, &(CountRenaming){name_group, name_count, frames, &namer}, record);
    link_paths(&namer, pairs);
    return g_steal_pointer(&tally->record);
}
