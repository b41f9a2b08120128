#include "daemon/slice/open_slice.h"

#include "daemon/config/filter.h"
#include "daemon/slice/code_tasks.h"
#include "daemon/tracking/kernel_map.h"
#include "lib/format/path_links.h"

#define NOT_YET UINT32_MAX

static void open_slice_task_clear(void *entry) {
    program_unref(((OpenSliceTask *)entry)->program);
}

static guint image_hash(gconstpointer code) {
    return image_id_hash(&((const MappedCode *)code)->id);
}

static gboolean image_equal(gconstpointer left, gconstpointer right) {
    const MappedCode *a = left, *b = right;
    return a->path == b->path && image_id_equal(&a->id, &b->id) && a->base == b->base &&
           a->vouched_stamp == b->vouched_stamp;
}

OpenSlice *open_slice_new(uint64_t stamp, uint64_t start_ns, uint64_t longest_ns) {
    OpenSlice *open = g_new(OpenSlice, 1);
    *open = (OpenSlice){
        .record = journal_record_new(),
        .codes = g_ptr_array_new_with_free_func((GDestroyNotify)mapped_code_unref),
        .tasks = g_array_new(FALSE, FALSE, sizeof(OpenSliceTask)),
        .stamp = stamp,
        .start_ns = start_ns,
        .longest_ns = longest_ns,
        .end_ns = UINT64_MAX,
        .code_numbers = g_hash_table_new(NULL, NULL),
        .image_numbers = g_hash_table_new(image_hash, image_equal),
        .long_paths = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)g_ref_string_release, NULL),
        .log = count_log_new(),
    };
    g_array_set_clear_func(open->tasks, open_slice_task_clear);
    return open;
}

void open_slice_free(OpenSlice *open) {
    if (!open)
        return;
    journal_record_free(open->record);
    g_ptr_array_unref(open->codes);
    g_array_unref(open->tasks);
    g_hash_table_unref(open->code_numbers);
    g_hash_table_unref(open->image_numbers);
    g_hash_table_unref(open->long_paths);
    count_log_free(open->log);
    g_free(open);
}

size_t open_slice_size(const OpenSlice *open) {
    return count_log_size(open->log) + stack_tree_size(open->record->stacks);
}

bool open_slice_is_full(const OpenSlice *open) {
    return open_slice_size(open) >= OPEN_SLICE_COUNTS_MAX;
}

bool open_slice_admit_path(OpenSlice *open, char *path) {
    size_t excess = path_excess_bytes(path);
    if (excess == 0 || g_hash_table_contains(open->long_paths, path))
        return true;
    if (open->path_excess_bytes + excess > OPEN_SLICE_PATH_EXCESS_BYTES_MAX)
        return false;
    open->path_excess_bytes += excess;
    return g_hash_table_add(open->long_paths, g_ref_string_acquire(path));
}

/* A source remembers its number in one tally, but a waiting sample may be counted in an older.
 * Every process has its own source for a library. Once settled they share a number, and thereby
 * their frames; but one whose binary may be copied is listed too, so that the slice waits for that.
 */
void open_slice_add_code(OpenSlice *open, MappedCode *code) {
    bool settled = code->state == MAPPED_CODE_SETTLED && code->kind == IMAGE_FILE;
    GHashTable *numbers = settled ? open->image_numbers : open->code_numbers;
    void *number;
    bool known = g_hash_table_lookup_extended(numbers, code, NULL, &number);
    if (!known) {
        number = GUINT_TO_POINTER(open->codes->len);
        g_hash_table_insert(numbers, code, number);
    }
    if (!known ||
        (settled && code->has_dwarf && g_hash_table_insert(open->code_numbers, code, number)))
        g_ptr_array_add(open->codes, mapped_code_ref(code));
    code->slice_stamp = open->stamp;
    code->number = GPOINTER_TO_UINT(number);
}

static const char *own_string(OpenSlice *open, const char *text) {
    return text && *text ? manifest_intern(open->record->manifest, text) : NULL;
}

uint32_t open_slice_add_task(OpenSlice *open, const Task *task, Program *program) {
    OpenSliceTask entry = {*task, program ? g_rc_box_acquire(program) : NULL};
    entry.task.comm = own_string(open, task->comm);
    entry.task.thread_comm = own_string(open, task->thread_comm);
    entry.task.app = own_string(open, task->app);
    entry.task.cgroup = own_string(open, task->cgroup);
    return g_array_append_val(open->tasks, entry)->len - 1;
}

GArray *open_slice_offsets_of(OpenSlice *open, const MappedCode *code) {
    GArray *offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    void *number;
    if (!g_hash_table_lookup_extended(open->code_numbers, code, NULL, &number))
        return offsets;
    count_log_list_offsets(open->log, GPOINTER_TO_UINT(number), offsets);
    const StackTree *stacks = open->record->stacks;
    for (uint32_t i = 1; i <= stack_tree_size(stacks); i++)
        if (stack_tree_frame(stacks, i)->image == GPOINTER_TO_UINT(number))
            g_array_append_vals(offsets, &stack_tree_frame(stacks, i)->offset, 1);
    return offsets;
}

/* Only what is used gets into the manifest, so these fill up as they are asked. */
typedef struct {
    const OpenSlice *open;
    const OpenSliceNaming *naming;
    Manifest *manifest;
    uint32_t *images, *tasks;
} Namer;

static const KernelRegion *region_at(const Namer *namer, uint64_t *offset) {
    const GArray *regions = namer->naming->regions;
    return regions ? kernel_region_of_sample(regions, namer->open, offset) : NULL;
}

static uint32_t add_image(Namer *namer, const MappedCode *code) {
    ImageId id = mapped_code_image_id(code);
    return manifest_add_image(namer->manifest, &id, code->kind, code->path);
}

static uint64_t image_offset(const MappedCode *code, uint64_t counted) {
    bool has_offsets = code->kind != IMAGE_LABEL && code->kind != IMAGE_UNKNOWN;
    return has_offsets ? counted - code->base : 0;
}

/* From a source's number and what was counted against it, to an image's index and offset. */
static void name_place(Namer *namer, uint32_t *image, uint64_t *offset) {
    const OpenSliceNaming *naming = namer->naming;
    const MappedCode *code = namer->open->codes->pdata[*image];
    const KernelRegion *region = code == naming->dynamic ? region_at(namer, offset) : NULL;
    if (region) {
        *image = manifest_add_image(namer->manifest, &region->id, IMAGE_MODULE, region->path);
        return;
    }
    if (code->stands_for && MIN(timed_offset_span(namer->open, *offset).last_ns,
                                code->sampled_ns) <= code->present_ns) {
        code = code->stands_for;
        *image = add_image(namer, code);
        *offset = image_offset(code, timed_offset_plain(*offset));
        return;
    }
    if (namer->images[*image] == NOT_YET)
        namer->images[*image] = add_image(namer, code);
    *image = namer->images[*image];
    *offset = code->kind == IMAGE_JIT ? naming->jit_offset(namer->open, code, *offset, naming->data)
                                      : image_offset(code, *offset);
}

static uint32_t name_task(Namer *namer, uint32_t number) {
    if (namer->tasks[number] == NOT_YET) {
        const OpenSliceTask *entry = &g_array_index(namer->open->tasks, OpenSliceTask, number);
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
    const OpenSliceNaming *naming = namer->naming;
    if (namer->open->codes->pdata[count->image] != naming->dynamic)
        return false;
    const KernelRegion *region = region_at(namer, &(uint64_t){count->offset});
    return !filter_keeps_image(naming->config, region ? region->path : naming->dynamic->path);
}

/* Returns each frame's new number. Frames of different processes' sources become one here. */
static uint32_t *name_frames(Namer *namer, JournalRecord *record) {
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
    const MappedCode *code = namer->open->codes->pdata[group->image];
    if (code == namer->naming->dynamic || code->kind == IMAGE_JIT || code->kind == IMAGE_LABEL ||
        code->kind == IMAGE_UNKNOWN || code->base)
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
        const MappedCode *code = namer->open->codes->pdata[pair.code];
        uint32_t image = namer->images[pair.code], task = namer->tasks[pair.task];
        if (code->kind == IMAGE_FILE && image != NOT_YET && task != NOT_YET)
            manifest_link_path(namer->manifest, image, code->path, task);
    }
}

JournalRecord *open_slice_finish(OpenSlice *open, const OpenSliceNaming *naming) {
    JournalRecord *record = open->record;
    g_autofree uint32_t *images = numbers_new(open->codes->len);
    g_autofree uint32_t *tasks = numbers_new(open->tasks->len);
    Namer namer = {open, naming, record->manifest, images, tasks};
    g_autoptr(GArray) pairs = code_tasks_find(open->log, record->stacks, open->codes->len);
    g_autofree uint32_t *frames =
        stack_tree_size(record->stacks) ? name_frames(&namer, record) : NULL;
    count_log_pack(open->log, &(CountRenaming){name_group, name_count, frames, &namer}, record);
    link_paths(&namer, pairs);
    return g_steal_pointer(&open->record);
}
