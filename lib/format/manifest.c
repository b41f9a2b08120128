#include "lib/format/manifest.h"

#include "lib/base/hash.h"
#include "lib/format/path_links.h"

uint64_t meter_weight(const Meter *meter) {
    if (meter->running_ns == 0 || meter->running_ns >= meter->enabled_ns)
        return meter->period;
    unsigned __int128 scaled = (unsigned __int128)meter->period * meter->enabled_ns;
    return (uint64_t)MIN((scaled + meter->running_ns / 2) / meter->running_ns, UINT64_MAX);
}

/* A Task has no padding and its strings are interned, so its bytes are its identity. */
G_STATIC_ASSERT(sizeof(Task) == 24 + 11 * sizeof(char *) + sizeof(User) + sizeof(TaskWait));

static guint task_hash(gconstpointer task) {
    return hash_bytes(task, sizeof(Task));
}

static gboolean task_equal(gconstpointer a, gconstpointer b) {
    return memcmp(a, b, sizeof(Task)) == 0;
}

static guint program_hash(gconstpointer total) {
    return g_direct_hash(((const ProgramTotal *)total)->app);
}

static gboolean program_equal(gconstpointer left, gconstpointer right) {
    const ProgramTotal *a = left, *b = right;
    return a->app == b->app && a->meter == b->meter;
}

static void image_entry_clear(void *entry) {
    g_ptr_array_unref(((ImageEntry *)entry)->paths);
    g_array_unref(((ImageEntry *)entry)->links);
}

Manifest *manifest_new(void) {
    Manifest *manifest = g_new(Manifest, 1);
    *manifest = (Manifest){
        .hosts = g_array_new(FALSE, FALSE, sizeof(Host)),
        .slices = g_array_new(FALSE, FALSE, sizeof(Slice)),
        .meters = g_array_new(FALSE, FALSE, sizeof(Meter)),
        .programs = g_array_new(FALSE, FALSE, sizeof(ProgramTotal)),
        .tasks = g_array_new(FALSE, FALSE, sizeof(Task)),
        .images = g_array_new(FALSE, FALSE, sizeof(ImageEntry)),
        .function_tasks = g_array_new(FALSE, TRUE, sizeof(bool)),
        .strings = text_set_new(),
        .packed = g_ptr_array_new_with_free_func(g_free),
        .task_numbers = g_hash_table_new_full(task_hash, task_equal, g_free, NULL),
        .program_numbers = g_hash_table_new_full(program_hash, program_equal, g_free, NULL),
        .image_numbers = g_hash_table_new_full(hash_id, image_id_equal, g_free, NULL),
    };
    g_array_set_clear_func(manifest->images, image_entry_clear);
    return manifest;
}

void manifest_free(Manifest *manifest) {
    if (!manifest)
        return;
    g_array_unref(manifest->hosts);
    g_array_unref(manifest->slices);
    g_array_unref(manifest->meters);
    g_array_unref(manifest->programs);
    g_array_unref(manifest->tasks);
    g_array_unref(manifest->images);
    g_array_unref(manifest->function_tasks);
    g_clear_pointer(&manifest->ended_waits, g_array_unref);
    g_clear_pointer(&manifest->task_kinds, g_array_unref);
    g_hash_table_unref(manifest->strings);
    g_ptr_array_unref(manifest->packed);
    g_hash_table_unref(manifest->task_numbers);
    g_hash_table_unref(manifest->image_numbers);
    g_hash_table_unref(manifest->program_numbers);
    g_free(manifest);
}

const char *manifest_intern(Manifest *manifest, const char *text) {
    return text_set_intern(manifest->strings, text);
}

Packed manifest_keep(Manifest *manifest, Packed bytes) {
    if (bytes.size == 0)
        return (Packed){0};
    uint8_t *copy = g_memdup2(bytes.data, bytes.size);
    g_ptr_array_add(manifest->packed, copy);
    return (Packed){copy, bytes.size};
}

uint32_t manifest_add_host(Manifest *manifest, const Host *host) {
    Host own = {
        .name = manifest_intern(manifest, host->name),
        .cpu = manifest_intern(manifest, host->cpu),
        .kernel = manifest_intern(manifest, host->kernel),
        .machine = manifest_intern(manifest, host->machine),
    };
    for (uint32_t i = 0; i < manifest->hosts->len; i++)
        if (memcmp(manifest_host(manifest, i), &own, sizeof own) == 0)
            return i;
    return g_array_append_val(manifest->hosts, own)->len - 1;
}

uint32_t manifest_add_slice(Manifest *manifest, const Slice *slice, const Meter *meters) {
    Slice own = *slice;
    own.first_meter = manifest->meters->len;
    own.first_program = manifest->programs->len;
    own.n_programs = 0;
    own.no_waits = manifest_intern(manifest, slice->no_waits);
    own.exact = manifest_keep(manifest, slice->exact);
    g_hash_table_remove_all(manifest->program_numbers);
    for (uint32_t i = 0; i < slice->n_meters; i++) {
        Meter meter = meters[i];
        meter.event = manifest_intern(manifest, meter.event);
        g_array_append_val(manifest->meters, meter);
    }
    return g_array_append_val(manifest->slices, own)->len - 1;
}

/* The index of the key in `array`, which is array->len if the key is new. */
static uint32_t number_of(GHashTable *numbers, const GArray *array, const void *key, size_t size) {
    void *number;
    if (g_hash_table_lookup_extended(numbers, key, NULL, &number))
        return GPOINTER_TO_UINT(number);
    g_hash_table_insert(numbers, g_memdup2(key, size), GUINT_TO_POINTER(array->len));
    return array->len;
}

uint32_t manifest_add_task(Manifest *manifest, const Task *task) {
    Task own = *task;
    own.comm = manifest_intern(manifest, task->comm);
    own.thread_comm = manifest_intern(manifest, task->thread_comm);
    own.app = manifest_intern(manifest, task->app);
    own.cgroup = manifest_intern(manifest, task->cgroup);
    own.job = manifest_intern(manifest, task->job);
    own.rank = manifest_intern(manifest, task->rank);
    own.command = manifest_intern(manifest, task->command);
    own.ancestors = manifest_intern(manifest, task->ancestors);
    own.user_name = manifest_intern(manifest, task->user_name);
    own.container_name = manifest_intern(manifest, task->container_name);
    own.pod = manifest_intern(manifest, task->pod);
    uint32_t index = number_of(manifest->task_numbers, manifest->tasks, &own, sizeof own);
    if (index == manifest->tasks->len)
        g_array_append_val(manifest->tasks, own);
    return index;
}

uint32_t manifest_add_image(Manifest *manifest, const ImageId *id, ImageKind kind,
                            const char *path) {
    uint32_t index = number_of(manifest->image_numbers, manifest->images, id, sizeof *id);
    if (index == manifest->images->len) {
        ImageEntry entry = {.id = *id,
                            .kind = kind,
                            .paths = g_ptr_array_new(),
                            .sampled = SPAN_EMPTY,
                            .links = g_array_new(FALSE, FALSE, sizeof(PathLink))};
        g_array_append_val(manifest->images, entry);
    }
    GPtrArray *paths = manifest_image(manifest, index)->paths;
    if (path && paths->len < IMAGE_PATHS_MAX) {
        const char *own = manifest_intern(manifest, path);
        if (!g_ptr_array_find(paths, own, NULL))
            g_ptr_array_add(paths, (void *)own);
    }
    return index;
}

uint32_t manifest_copy_image(Manifest *manifest, const ImageEntry *image) {
    uint32_t index = manifest_add_image(manifest, &image->id, image->kind, NULL);
    for (guint p = 0; p < image->paths->len; p++)
        manifest_add_image(manifest, &image->id, image->kind, image->paths->pdata[p]);
    return index;
}

uint32_t manifest_add_label(Manifest *manifest, const char *label) {
    g_autofree char *name = g_strconcat("0 ", label, NULL); /* as for a file with no inode */
    ImageId id = image_id_derive(IMAGE_LABEL, name, strlen(name));
    return manifest_add_image(manifest, &id, IMAGE_LABEL, label);
}

void manifest_add_program(Manifest *manifest, const ProgramTotal *total) {
    ProgramTotal own = {manifest_intern(manifest, total->app), total->meter, 0};
    uint32_t index = number_of(manifest->program_numbers, manifest->programs, &own, sizeof own);
    if (index == manifest->programs->len) {
        g_array_append_val(manifest->programs, own);
        manifest_slice(manifest, manifest->slices->len - 1)->n_programs++;
    }
    g_array_index(manifest->programs, ProgramTotal, index).samples += total->samples;
}
