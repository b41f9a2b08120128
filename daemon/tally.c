#include "daemon/tally.h"

#include "daemon/filter.h"
#include "daemon/naming/kernel_map.h"

#define NOT_YET UINT32_MAX

static const char *string_acquire(const char *text) {
    return text && *text ? g_ref_string_new_intern(text) : NULL;
}

static void string_release(const char *text) {
    if (text)
        g_ref_string_release((char *)text);
}

static void tally_task_clear(void *data) {
    TallyTask *entry = data;
    string_release(entry->task.comm);
    string_release(entry->task.thread_comm);
    string_release(entry->task.app);
    string_release(entry->task.cgroup);
    program_unref(entry->program);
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
        .source_numbers = g_hash_table_new(NULL, NULL),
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
    g_free(tally->slots);
    g_free(tally);
}

bool tally_is_full(const Tally *tally) {
    return tally->record->counts->len + stack_tree_size(tally->record->stacks) >= TALLY_COUNTS_MAX;
}

/* A source remembers its number in one tally, but a waiting sample may be counted in an older. */
void tally_add_source(Tally *tally, Source *source) {
    void *number;
    if (!g_hash_table_lookup_extended(tally->source_numbers, source, NULL, &number)) {
        number = GUINT_TO_POINTER(tally->sources->len);
        g_hash_table_insert(tally->source_numbers, source, number);
        g_ptr_array_add(tally->sources, source_ref(source));
    }
    source->slice_stamp = tally->stamp;
    source->number = GPOINTER_TO_UINT(number);
}

uint32_t tally_add_task(Tally *tally, const Task *task, Program *program) {
    TallyTask entry = {*task, program ? g_rc_box_acquire(program) : NULL};
    entry.task.comm = string_acquire(task->comm);
    entry.task.thread_comm = string_acquire(task->thread_comm);
    entry.task.app = string_acquire(task->app);
    entry.task.cgroup = string_acquire(task->cgroup);
    return g_array_append_val(tally->tasks, entry)->len - 1;
}

static inline RecordCount *count_at(const Tally *tally, uint32_t index) {
    return &g_array_index(tally->record->counts, RecordCount, index);
}

static inline uint32_t hash_of(const RecordCount *key) {
    uint64_t rest = (uint64_t)key->task << 40 ^ (uint64_t)key->image << 20 ^
                    (uint64_t)key->meter << 58 ^ (uint64_t)(uint16_t)key->cpu << 30 ^ key->caller;
    uint64_t hash = (key->offset * UINT64_C(0x9e3779b97f4a7c15)) ^ rest;
    return ((hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93)) >> 32;
}

static inline uint32_t *slot_of(const Tally *tally, const RecordCount *key) {
    for (size_t i = hash_of(key);; i++) {
        uint32_t *slot = &tally->slots[i & (tally->n_slots - 1)];
        if (*slot == 0)
            return slot;
        const RecordCount *count = count_at(tally, *slot - 1);
        if (count->offset == key->offset && count->image == key->image &&
            count->task == key->task && count->caller == key->caller && count->cpu == key->cpu &&
            count->meter == key->meter)
            return slot;
    }
}

static void grow(Tally *tally) {
    tally->n_slots = MAX(tally->n_slots * 4, 1024);
    g_free(tally->slots);
    tally->slots = g_new0(uint32_t, tally->n_slots);
    for (uint32_t i = 0; i < tally->record->counts->len; i++)
        *slot_of(tally, count_at(tally, i)) = i + 1;
}

/* The sampled programs have had the caches since the last drain, so each look-up misses twice.
 * Asking for a batch's memory first lets those misses overlap. */
static void count_batch(Tally *tally) {
    GArray *counts = tally->record->counts;
    if ((size_t)counts->len * 2 >= tally->n_slots)
        grow(tally);
    uint32_t found[TALLY_BATCH];
    for (size_t i = 0; i < tally->n_batched; i++)
        found[i] = tally->slots[hash_of(&tally->batch[i]) & (tally->n_slots - 1)];
    for (size_t i = 0; i < tally->n_batched; i++)
        if (found[i])
            __builtin_prefetch(count_at(tally, found[i] - 1), 1);

    for (const RecordCount *key = tally->batch; key < tally->batch + tally->n_batched; key++) {
        uint32_t *slot = slot_of(tally, key);
        if (*slot == 0) {
            *slot = g_array_append_vals(counts, key, 1)->len;
            count_at(tally, *slot - 1)->samples = 0;
        }
        count_at(tally, *slot - 1)->samples++;
    }
    tally->n_batched = 0;
}

void tally_count(Tally *tally, const RecordCount *key) {
    tally->batch[tally->n_batched++] = *key;
    if (tally->n_batched == TALLY_BATCH)
        count_batch(tally);
}

GArray *tally_offsets_of(Tally *tally, const Source *source) {
    count_batch(tally);
    GArray *offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    void *number;
    if (!g_hash_table_lookup_extended(tally->source_numbers, source, NULL, &number))
        return offsets;
    for (guint i = 0; i < tally->record->counts->len; i++)
        if (count_at(tally, i)->image == GPOINTER_TO_UINT(number))
            g_array_append_val(offsets, count_at(tally, i)->offset);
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

static const KernelRegion *region_at(const TallyNaming *naming, uint64_t address) {
    return naming->regions ? kernel_region_find(naming->regions, address) : NULL;
}

/* From a source's number and what was counted against it, to an image's index and offset. */
static void name_place(Namer *namer, uint32_t *image, uint64_t *offset) {
    const TallyNaming *naming = namer->naming;
    const Source *source = namer->tally->sources->pdata[*image];
    const KernelRegion *region = source == naming->dynamic ? region_at(naming, *offset) : NULL;
    if (region) {
        *image = manifest_add_image(namer->manifest, &region->id, IMAGE_MODULE, region->path);
        *offset -= region->start;
        return;
    }
    if (namer->images[*image] == NOT_YET) {
        ImageId id = source_image_id(source);
        namer->images[*image] =
            manifest_add_image(namer->manifest, &id, source->kind, source->path);
    }
    *image = namer->images[*image];
    if (source->kind == IMAGE_JIT)
        *offset = naming->jit_offset(namer->tally, source, *offset, naming->data);
    else if (source->kind == IMAGE_LABEL || source->kind == IMAGE_UNKNOWN)
        *offset = 0;
}

static uint32_t name_task(Namer *namer, uint32_t number) {
    if (namer->tasks[number] == NOT_YET) {
        const TallyTask *entry = &g_array_index(namer->tally->tasks, TallyTask, number);
        Task task = entry->task;
        if (entry->program) {
            task.app = entry->program->path;
            task.job = entry->program->job;
            task.rank = entry->program->rank;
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
    const KernelRegion *region = region_at(naming, count->offset);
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

Record *tally_finish(Tally *tally, const TallyNaming *naming) {
    count_batch(tally);
    Manifest *manifest = tally->record->manifest;
    g_autofree uint32_t *images = numbers_new(tally->sources->len);
    g_autofree uint32_t *tasks = numbers_new(tally->tasks->len);
    Namer namer = {tally, naming, manifest, images, tasks};
    g_autofree uint32_t *frames = name_frames(&namer, tally->record);
    for (guint i = 0; i < tally->record->counts->len; i++) {
        RecordCount *count = count_at(tally, i);
        if (is_unwanted_module(&namer, count)) {
            count->image = manifest_add_label(manifest, LABEL_FILTERED);
            count->task =
                manifest_add_task(manifest, &(Task){.pid = PID_UNKNOWN, .tid = PID_UNKNOWN});
            count->offset = count->caller = 0;
            continue;
        }
        count->task = name_task(&namer, count->task);
        count->caller = frames[count->caller];
        name_place(&namer, &count->image, &count->offset);
    }
    return g_steal_pointer(&tally->record);
}
