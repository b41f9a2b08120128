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

Tally *tally_new(uint64_t stamp) {
    Tally *tally = g_new(Tally, 1);
    *tally = (Tally){
        .record = record_new(),
        .sources = g_ptr_array_new_with_free_func((GDestroyNotify)source_unref),
        .tasks = g_array_new(FALSE, FALSE, sizeof(TallyTask)),
        .stamp = stamp,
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
    g_free(tally->slots);
    g_free(tally);
}

void tally_add_source(Tally *tally, Source *source) {
    source->slice_stamp = tally->stamp;
    source->number = tally->sources->len;
    g_ptr_array_add(tally->sources, source_ref(source));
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

static inline uint32_t *slot_of(const Tally *tally, const RecordCount *key) {
    uint64_t rest = (uint64_t)key->task << 40 ^ (uint64_t)key->image << 20 ^
                    (uint64_t)key->meter << 58 ^ (uint64_t)(uint16_t)key->cpu << 30 ^ key->caller;
    uint64_t hash = (key->offset * UINT64_C(0x9e3779b97f4a7c15)) ^ rest;
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    for (size_t i = hash >> 32;; i++) {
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

void tally_count(Tally *tally, const RecordCount *key) {
    GArray *counts = tally->record->counts;
    if ((size_t)counts->len * 2 >= tally->n_slots)
        grow(tally);
    uint32_t *slot = slot_of(tally, key);
    if (*slot == 0) {
        *slot = g_array_append_vals(counts, key, 1)->len;
        count_at(tally, *slot - 1)->samples = 0;
    }
    count_at(tally, *slot - 1)->samples++;
}

GArray *tally_offsets_of(const Tally *tally, const Source *source) {
    GArray *offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (guint i = 0; source->slice_stamp == tally->stamp && i < tally->record->counts->len; i++)
        if (count_at(tally, i)->image == source->number)
            g_array_append_val(offsets, count_at(tally, i)->offset);
    return offsets;
}

static uint32_t add_label(Manifest *manifest, const char *label) {
    ImageId id = source_image_id(&(Source){.kind = IMAGE_LABEL, .path = (char *)label});
    return manifest_add_image(manifest, &id, IMAGE_LABEL, label);
}

/* Whether a module is wanted can be told only now that it has a name. */
static void name_dynamic(Manifest *manifest, const TallyNaming *naming, RecordCount *count) {
    const KernelRegion *region =
        naming->regions ? kernel_region_find(naming->regions, count->offset) : NULL;
    if (!filter_keeps_image(naming->config, region ? region->path : naming->dynamic->path)) {
        count->image = add_label(manifest, LABEL_FILTERED);
        count->task = manifest_add_task(manifest, &(Task){.pid = PID_UNKNOWN, .tid = PID_UNKNOWN});
        count->offset = 0;
    } else if (region) {
        count->image = manifest_add_image(manifest, &region->id, IMAGE_MODULE, region->path);
        count->offset -= region->start;
    } else {
        count->image = add_label(manifest, naming->dynamic->path);
        count->offset = 0;
    }
}

static uint32_t name_task(Manifest *manifest, const TallyTask *entry) {
    Task task = entry->task;
    if (entry->program)
        task.app = entry->program->path;
    return manifest_add_task(manifest, &task);
}

static uint32_t *numbers_new(size_t n) {
    return memset(g_new(uint32_t, n + 1), 0xff, (n + 1) * sizeof(uint32_t));
}

/* Only what has a count gets into the manifest. */
Record *tally_finish(Tally *tally, const TallyNaming *naming) {
    Manifest *manifest = tally->record->manifest;
    g_autofree uint32_t *images = numbers_new(tally->sources->len);
    g_autofree uint32_t *tasks = numbers_new(tally->tasks->len);
    for (guint i = 0; i < tally->record->counts->len; i++) {
        RecordCount *count = count_at(tally, i);
        if (tasks[count->task] == NOT_YET)
            tasks[count->task] =
                name_task(manifest, &g_array_index(tally->tasks, TallyTask, count->task));
        count->task = tasks[count->task];

        const Source *source = tally->sources->pdata[count->image];
        if (source == naming->dynamic) {
            name_dynamic(manifest, naming, count);
            continue;
        }
        if (images[count->image] == NOT_YET) {
            ImageId id = source_image_id(source);
            images[count->image] = manifest_add_image(manifest, &id, source->kind, source->path);
        }
        count->image = images[count->image];
        if (source->kind == IMAGE_LABEL || source->kind == IMAGE_UNKNOWN)
            count->offset = 0;
    }
    return g_steal_pointer(&tally->record);
}
