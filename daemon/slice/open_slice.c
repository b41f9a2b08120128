#include "daemon/slice/open_slice.h"

#include "daemon/config/filter.h"
#include "daemon/slice/code_tasks.h"
#include "daemon/slice/cpu_meters.h"
#include "daemon/slice/slice_waits.h"
#include "daemon/slice/timed_offset.h"
#include "daemon/tracking/kernel_map.h"
#include "lib/format/command.h"
#include "lib/format/count_order.h"
#include "lib/format/path_links.h"
#include "lib/format/wait_record.h"

#define COMMAND_EXCESS_BYTES_MAX (16 * MIB) /* see path_excess_bytes() */
#define NOT_YET UINT32_MAX
#define LEAST_SUMMED_COUNTS (64 * 1024)

static void open_slice_task_clear(void *entry) {
    program_unref(((OpenSliceTask *)entry)->program);
}

static guint image_hash(gconstpointer code) {
    return image_id_hash(&((const MappedCode *)code)->id);
}

static gboolean image_equal(gconstpointer left, gconstpointer right) {
    const MappedCode *a = left, *b = right;
    return a->path == b->path && image_id_equal(&a->id, &b->id) && a->base == b->base &&
           a->check.unconfirmed_stamp == b->check.unconfirmed_stamp;
}

OpenSlice *open_slice_new(uint64_t stamp, uint64_t start_ns, uint64_t longest_ns) {
    OpenSlice *slice = g_new(OpenSlice, 1);
    *slice = (OpenSlice){
        .record = journal_record_new(),
        .code_list = g_ptr_array_new_with_free_func((GDestroyNotify)mapped_code_unref),
        .tasks = g_array_new(FALSE, FALSE, sizeof(OpenSliceTask)),
        .seen_waits = g_array_new(FALSE, FALSE, sizeof(SeenWait)),
        .sampled = g_array_new(FALSE, FALSE, sizeof(Span)),
        .stamp = stamp,
        .start_ns = start_ns,
        .longest_ns = longest_ns,
        .end_ns = UINT64_MAX,
        .code_numbers = g_hash_table_new(NULL, NULL),
        .image_numbers = g_hash_table_new(image_hash, image_equal),
        .long_paths = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)g_ref_string_release, NULL),
    };
    g_array_set_clear_func(slice->tasks, open_slice_task_clear);
    return slice;
}

void open_slice_free(OpenSlice *slice) {
    if (!slice)
        return;
    journal_record_free(slice->record);
    g_ptr_array_unref(slice->code_list);
    g_array_unref(slice->tasks);
    g_array_unref(slice->seen_waits);
    g_array_unref(slice->sampled);
    g_hash_table_unref(slice->code_numbers);
    g_hash_table_unref(slice->image_numbers);
    g_hash_table_unref(slice->long_paths);
    g_clear_pointer(&slice->cpu_meters, g_hash_table_unref);
    g_free(slice);
}

size_t open_slice_size(const OpenSlice *slice) {
    return slice->record->counts->len + stack_tree_size(slice->record->stacks) +
           slice->seen_waits->len;
}

bool open_slice_is_full(const OpenSlice *slice) {
    return open_slice_size(slice) >= OPEN_SLICE_COUNTS_MAX ||
           function_table_bytes(stack_tree_functions(slice->record->stacks)) >=
               OPEN_SLICE_FUNCTION_BYTES_MAX / 2;
}

bool open_slice_admit_path(OpenSlice *slice, char *path) {
    size_t excess = path_excess_bytes(path);
    if (excess == 0 || g_hash_table_contains(slice->long_paths, path))
        return true;
    if (slice->path_excess_bytes + excess > OPEN_SLICE_PATH_EXCESS_BYTES_MAX)
        return false;
    slice->path_excess_bytes += excess;
    return g_hash_table_add(slice->long_paths, g_ref_string_acquire(path));
}

/* Mapped code remembers its number in one slice only, but a waiting sample may be counted in an
 * older slice, hence the tables.
 *
 * Each process has its own MappedCode for a library. Once identified, these share a number, and
 * so they share frames. One whose binary may be copied is listed as well, so that the slice
 * waits for the copy. */
void open_slice_add_code(OpenSlice *slice, MappedCode *code) {
    bool settled = code->check.state == MAPPED_CODE_SETTLED && code->kind == IMAGE_FILE;
    GHashTable *numbers = settled ? slice->image_numbers : slice->code_numbers;
    void *number;
    bool known = g_hash_table_lookup_extended(numbers, code, NULL, &number);
    if (!known) {
        number = GUINT_TO_POINTER(slice->code_list->len);
        g_hash_table_insert(numbers, code, number);
    }
    if (!known ||
        (settled && code->has_dwarf && g_hash_table_insert(slice->code_numbers, code, number)))
        g_ptr_array_add(slice->code_list, mapped_code_ref(code));
    if (slice->sampled->len < slice->code_list->len)
        g_array_append_vals(slice->sampled, &SPAN_EMPTY, 1);
    code->slice.stamp = slice->stamp;
    code->slice.number = GPOINTER_TO_UINT(number);
}

static const char *own_string(OpenSlice *slice, const char *text) {
    return text && *text ? manifest_intern(slice->record->manifest, text) : NULL;
}

uint32_t open_slice_add_task(OpenSlice *slice, const Task *task, Program *program) {
    OpenSliceTask entry = {*task, program ? g_rc_box_acquire(program) : NULL};
    entry.task.comm = own_string(slice, task->comm);
    entry.task.thread_comm = own_string(slice, task->thread_comm);
    entry.task.app = own_string(slice, task->app);
    entry.task.cgroup = own_string(slice, task->cgroup);
    return g_array_append_val(slice->tasks, entry)->len - 1;
}

/* The innermost frame joins the tree, so that the kernel's code at that address is looked up. */
static void place_seen_wait(OpenSlice *slice, const RecordCount *key) {
    RecordCount *own = &g_array_index(slice->seen_waits, SeenWait, key->samples).key;
    *own = (RecordCount){key->offset, own->samples, key->image, key->task, .caller = key->caller};
    stack_tree_add(slice->record->stacks, &(Frame){key->offset, key->image, 0});
}

/* Most samples fall on a place that no other does, so repeats are summed again only
 * where that has left few counts. */
void open_slice_count(OpenSlice *slice, const RecordCount *key) {
    GArray *counts = slice->record->counts;
    if (key->meter == METER_SEEN_WAIT)
        place_seen_wait(slice, key);
    else if (key->samples > 0)
        g_array_append_vals(counts, key, 1);
    if (counts->len >= MAX(16 * slice->n_summed, LEAST_SUMMED_COUNTS)) {
        record_counts_sum(counts);
        slice->n_summed = counts->len;
    }
}

/* Modules and BPF programs lie in the highest 2^48 addresses. */
static uint64_t kernel_address_of(uint64_t timed) {
    return timed | ~(TIMED_OFFSET_LIMIT - 1);
}

GArray *open_slice_kernel_addresses(OpenSlice *slice, const MappedCode *code) {
    GArray *offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    void *number;
    if (!g_hash_table_lookup_extended(slice->code_numbers, code, NULL, &number))
        return offsets;
    const RecordCount *counts = (const void *)slice->record->counts->data;
    for (guint i = 0; i < slice->record->counts->len; i++)
        if (counts[i].image == GPOINTER_TO_UINT(number))
            g_array_append_vals(offsets, &counts[i].offset, 1);
    const StackTree *stacks = slice->record->stacks;
    for (uint32_t i = 1; i <= stack_tree_size(stacks); i++)
        if (stack_tree_frame(stacks, i)->image == GPOINTER_TO_UINT(number))
            g_array_append_vals(offsets, &stack_tree_frame(stacks, i)->offset, 1);
    for (guint i = 0; i < offsets->len; i++)
        g_array_index(offsets, uint64_t, i) =
            kernel_address_of(g_array_index(offsets, uint64_t, i));
    return offsets;
}

/* Only what is used gets into the manifest, so these fill up as they are asked. */
typedef struct {
    const OpenSlice *slice;
    const OpenSliceNaming *naming;
    Manifest *manifest;
    uint32_t *images, *tasks;
    size_t command_excess_bytes;
} Namer;

/* The region that certainly had the sample, or NULL. If found, `*offset` becomes the one in it. */
static const KernelRegion *region_at(const Namer *namer, uint64_t *offset) {
    const GArray *regions = namer->naming->regions;
    const KernelRegion *region =
        regions ? kernel_region_find(regions, kernel_address_of(*offset)) : NULL;
    if (!region || timed_offset_span(namer->slice, *offset).first_ns < region->since_ns)
        return NULL;
    *offset = kernel_address_of(*offset) - region->start;
    return region;
}

static uint32_t add_image(Namer *namer, const MappedCode *code) {
    ImageId id = mapped_code_image_id(code);
    return manifest_add_image(namer->manifest, &id, code->kind, code->path);
}

static uint64_t image_offset(const MappedCode *code, uint64_t counted) {
    bool has_offsets = code->kind != IMAGE_LABEL && code->kind != IMAGE_UNKNOWN;
    return has_offsets ? counted - code->base : 0;
}

/* Turns the number of mapped code, and the offset counted in it, into an image and its offset. */
static void name_place(Namer *namer, uint32_t *image, uint64_t *offset) {
    const OpenSliceNaming *naming = namer->naming;
    const MappedCode *code = namer->slice->code_list->pdata[*image];
    const KernelRegion *region = code == naming->dynamic ? region_at(namer, offset) : NULL;
    if (region) {
        *image = manifest_add_image(namer->manifest, &region->id, IMAGE_MODULE, region->path);
        return;
    }
    if (code->moves.stands_for && MIN(timed_offset_span(namer->slice, *offset).last_ns,
                                      code->use.sampled_ns) <= code->moves.present_ns) {
        code = code->moves.stands_for;
        *image = add_image(namer, code);
        *offset = image_offset(code, timed_offset_plain(*offset));
        return;
    }
    if (namer->images[*image] == NOT_YET)
        namer->images[*image] = add_image(namer, code);
    *image = namer->images[*image];
    *offset = code->kind == IMAGE_JIT && !code->is_named
                  ? naming->jit_offset(namer->slice, code, *offset, naming->data)
                  : image_offset(code, *offset);
}

void open_slice_name_place(const OpenSlice *slice, const OpenSliceNaming *naming,
                           Manifest *manifest, uint32_t *images, Frame *frame) {
    Namer namer = {.slice = slice, .naming = naming, .manifest = manifest};
    namer.images = images;
    name_place(&namer, &frame->image, &frame->offset);
}

static uint32_t name_task(Namer *namer, uint32_t number) {
    if (namer->tasks[number] == NOT_YET) {
        const OpenSliceTask *entry = &g_array_index(namer->slice->tasks, OpenSliceTask, number);
        Task task = entry->task;
        g_autoptr(GString) ancestors = g_string_new(NULL);
        if (entry->program) {
            task.app = entry->program->path;
            task.job = program_origin(entry->program)->job;
            task.rank = program_origin(entry->program)->rank;
            task.user = open_slice_task_user(entry);
            task.command = program_origin(entry->program)->command;
            program_list_ancestors(entry->program, ancestors);
            task.ancestors = ancestors->len ? ancestors->str : NULL;
        }
        size_t excess = path_excess_bytes(task.command) + path_excess_bytes(task.ancestors);
        g_autofree char *brief = NULL;
        if (excess > 0 && (namer->command_excess_bytes += excess) > COMMAND_EXCESS_BYTES_MAX) {
            task.command = brief = command_in_form(task.command, COMMAND_BRIEF);
            task.ancestors = NULL;
        }
        if (namer->naming->add_task_names)
            namer->naming->add_task_names(&task, namer->naming->data);
        namer->tasks[number] = manifest_add_task(namer->manifest, &task);
    }
    return namer->tasks[number];
}

/* Whether a module is wanted can be told only now that it has a name. */
static bool is_unwanted_module(const Namer *namer, const RecordCount *count) {
    const OpenSliceNaming *naming = namer->naming;
    const MappedCode *code = namer->slice->code_list->pdata[count->image];
    if (code != naming->dynamic)
        return code->is_named && !filter_keeps_image(naming->config, code->path);
    const KernelRegion *region = region_at(namer, &(uint64_t){count->offset});
    return !filter_keeps_image(naming->config, region ? region->path : naming->dynamic->path);
}

/* Returns each frame's new number. Equal frames of different processes become one here. */
static uint32_t *name_frames(Namer *namer, JournalRecord *record, const StackTree *counted) {
    g_autofree bool *used = record_counts_used_frames(record->counts, counted);
    uint32_t *numbers = g_new0(uint32_t, (size_t)stack_tree_size(counted) + 1);
    for (uint32_t i = 1; i <= stack_tree_size(counted); i++) {
        Frame frame = *stack_tree_frame(counted, i);
        if (!used[i])
            continue;
        if (frame_is_function(&frame))
            frame = stack_tree_adopt(record->stacks, counted, &frame);
        else
            name_place(namer, &frame.image, &frame.offset);
        frame.caller = numbers[frame.caller];
        numbers[i] = stack_tree_add(record->stacks, &frame);
    }
    return numbers;
}

static uint32_t *numbers_new(size_t n) {
    return memset(g_new(uint32_t, n + 1), 0xff, (n + 1) * sizeof(uint32_t));
}

static void name_count(Namer *namer, RecordCount *count) {
    if (is_unwanted_module(namer, count)) {
        count->image = manifest_add_label(namer->manifest, LABEL_FILTERED);
        TaskWait wait = g_array_index(namer->slice->tasks, OpenSliceTask, count->task).task.wait;
        count->task = manifest_add_task(
            namer->manifest, &(Task){.pid = PID_UNKNOWN, .tid = PID_UNKNOWN, .wait = wait});
        count->offset = 0;
        return;
    }
    count->task = name_task(namer, count->task);
    name_place(namer, &count->image, &count->offset);
}

static void link_paths(const Namer *namer, const GArray *pairs) {
    for (guint i = 0; i < pairs->len; i++) {
        CodeTask pair = g_array_index(pairs, CodeTask, i);
        const MappedCode *code = namer->slice->code_list->pdata[pair.code];
        uint32_t image = namer->images[pair.code], task = namer->tasks[pair.task];
        if (code->kind == IMAGE_FILE && image != NOT_YET && task != NOT_YET)
            manifest_link_path(namer->manifest, image, code->path, task);
    }
}

static void set_sampled_spans(const Namer *namer) {
    for (guint i = 0; namer->manifest->slices->len && i < namer->slice->sampled->len; i++) {
        Span span = g_array_index(namer->slice->sampled, Span, i);
        const MappedCode *code = namer->slice->code_list->pdata[i];
        int64_t start_ns = manifest_slice(namer->manifest, 0)->start_ns;
        if (code->kind == IMAGE_FILE && namer->images[i] != NOT_YET && !span_is_empty(span))
            span_widen(&manifest_image(namer->manifest, namer->images[i])->sampled,
                       (Span){start_ns + span.from_ns, start_ns + span.to_ns});
    }
}

/* The record's counts refer to the frames of `counted`, and it has none of its own yet. */
static void name_record(const OpenSlice *slice, const OpenSliceNaming *naming,
                        JournalRecord *record, const StackTree *counted, const GArray *pairs) {
    g_autofree uint32_t *images = numbers_new(slice->code_list->len);
    g_autofree uint32_t *tasks = numbers_new(slice->tasks->len);
    Namer namer = {slice, naming, record->manifest, images, tasks, 0};
    /* First, so that the frames and functions of a filtered sample are not stored. */
    g_autofree bool *has_counts = g_new0(bool, slice->tasks->len);
    for (guint i = 0; i < record->counts->len; i++) {
        RecordCount *count = &g_array_index(record->counts, RecordCount, i);
        if (is_unwanted_module(&namer, count))
            count->caller = 0;
        else
            has_counts[count->task] = true;
    }
    /* Counts are in no order of time, and readers take a thread's last task for its latest name. */
    for (guint i = 0; i < slice->tasks->len; i++)
        if (has_counts[i])
            name_task(&namer, i);
    g_autofree uint32_t *frames = name_frames(&namer, record, counted);
    for (guint i = 0; i < record->counts->len; i++) {
        RecordCount *count = &g_array_index(record->counts, RecordCount, i);
        count->caller = frames[count->caller];
        name_count(&namer, count);
    }
    link_paths(&namer, pairs);
    if (record == slice->record)
        set_sampled_spans(&namer);
}

JournalRecord *open_slice_finish(OpenSlice *slice, const OpenSliceNaming *naming) {
    JournalRecord *record = slice->record;
    g_autoptr(GArray) pairs = code_tasks_find(record, slice->code_list->len);
    g_autoptr(StackTree) counted = record->stacks;
    record->stacks = stack_tree_new();
    record->waits = slice_waits_take(slice);
    if (slice->scales_by_cpu)
        cpu_meters_assign(slice);
    name_record(slice, naming, record, counted, pairs);
    journal_record_pack(record);
    if (record->waits) {
        name_record(slice, naming, record->waits, counted, pairs);
        wait_record_finish(record->waits);
    }
    return g_steal_pointer(&slice->record);
}
