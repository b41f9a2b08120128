#include "lib/store/seal.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/function_tasks.h"
#include "lib/format/lasting.h"
#include "lib/format/layout.h"
#include "lib/format/path_links.h"

#define UNSEALED TEMPORARY_PREFIX "epoch"

/* How the indices of one journal record become those of the epoch. */
typedef struct {
    uint32_t first_slice, n_slices;
    uint32_t n_tasks, *tasks;
    uint32_t n_frames, *frames; /* frames is NULL if the record's stacks are damaged */
} Renumbering;

/* One record's counts of one image. */
typedef struct {
    const Renumbering *numbers;
    Extent extent;
} Source;

typedef struct {
    Manifest *manifest;
    StackTree *stacks; /* the frames after the manifest's n_frames, which have been written */
    GPtrArray *renumberings;
    GPtrArray *sources; /* for each image, an array of Source */
    GPtrArray *warnings;
    CountEncoder *encoder;
    GString *out;
    int folder_fd;

    /* Of waits, which are made in memory as one record. Otherwise NULL. */
    LastingEnds *ends;
    GString *counts, *frames;

    /* While counts are copied. */
    ImageEntry *image;
    const Renumbering *numbers;
} Sealer;

static void renumbering_free(void *data) {
    Renumbering *numbers = data;
    g_free(numbers->tasks);
    g_free(numbers->frames);
    g_free(numbers);
}

static void sealer_clear(Sealer *sealer) {
    manifest_free(sealer->manifest);
    stack_tree_free(sealer->stacks);
    g_ptr_array_unref(sealer->renumberings);
    g_ptr_array_unref(sealer->sources);
    count_encoder_free(sealer->encoder);
    g_string_free(sealer->out, TRUE);
    fd_clear(&sealer->folder_fd);
    lasting_ends_free(sealer->ends);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sealer, sealer_clear)

/* Appends what has been encoded to a file of the epoch, and adds its length to *size. */
static bool write_out(Sealer *sealer, const char *name, uint64_t *size, GError **error) {
    if (sealer->out->len == 0)
        return true;
    if (sealer->ends) {
        put_bytes(g_str_equal(name, EPOCH_STACKS) ? sealer->frames : sealer->counts,
                  sealer->out->str, sealer->out->len);
        *size += sealer->out->len;
        g_string_truncate(sealer->out, 0);
        return true;
    }
    auto_fd int fd =
        openat(sealer->folder_fd, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, STORE_FILE_MODE);
    if (fd < 0 || !fd_write_all(fd, sealer->out->str, sealer->out->len))
        return FAIL_ERRNO(error, "cannot write an epoch");
    /* Started now and awaited later, the writes of all files overlap. */
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    *size += sealer->out->len;
    g_string_truncate(sealer->out, 0);
    return true;
}

static bool write_frames(Sealer *sealer, GError **error) {
    stack_tree_encode(sealer->stacks, sealer->out);
    sealer->manifest->n_frames += stack_tree_size(sealer->stacks);
    stack_tree_free(sealer->stacks);
    sealer->stacks = stack_tree_new();
    return write_out(sealer, EPOCH_STACKS, &sealer->manifest->stacks_size, error);
}

/* Returns the number of each in the epoch. A caller is stored as a distance, so in the tree "no
 * frame" lies as far before the first as there are written ones. */
static uint32_t *merge_frames(Sealer *sealer, const StackTree *stacks, const uint32_t *images) {
    uint32_t n = stack_tree_size(stacks), n_written = sealer->manifest->n_frames;
    uint32_t *numbers = g_new0(uint32_t, (size_t)n + 1);
    for (uint32_t number = 1; number <= n; number++) {
        const Frame *frame = stack_tree_frame(stacks, number);
        Frame own = frame_is_function(frame) ? stack_tree_adopt(sealer->stacks, stacks, frame)
                                             : (Frame){frame->offset, images[frame->image], 0};
        own.caller = numbers[frame->caller] - n_written;
        numbers[number] = stack_tree_add(sealer->stacks, &own) + n_written;
    }
    return numbers;
}

/* Every sample starts as lost, and is moved back when its count has been copied. */
static void merge_slices(Manifest *epoch, const Manifest *record) {
    for (uint32_t i = 0; i < record->slices->len; i++) {
        Slice slice = *manifest_slice(record, i);
        slice.host = manifest_add_host(epoch, manifest_host(record, slice.host));
        const Meter *meters = slice.n_meters ? manifest_meter(record, &slice, 0) : NULL;
        Slice *own = manifest_slice(epoch, manifest_add_slice(epoch, &slice, meters));
        for (uint32_t p = 0; p < slice.n_programs; p++)
            manifest_add_program(epoch, manifest_program(record, &slice, p));
        for (uint32_t m = 0; m < own->n_meters; m++) {
            own->lost += manifest_meter(epoch, own, m)->samples;
            manifest_meter(epoch, own, m)->samples = 0;
        }
    }
}

static uint32_t merge_image(Sealer *sealer, const ImageEntry *image, Extent body,
                            const Renumbering *numbers) {
    uint32_t index = manifest_copy_image(sealer->manifest, image);
    manifest_copy_links(sealer->manifest, index, image, numbers->tasks);
    span_widen(&manifest_image(sealer->manifest, index)->sampled, image->sampled);
    if (index == sealer->sources->len)
        g_ptr_array_add(sealer->sources, g_array_new(FALSE, FALSE, sizeof(Source)));
    uint64_t at = body.at + image->position;
    Source source = {numbers, {body.fd, at, at + image->size}};
    g_array_append_val(sealer->sources->pdata[index], source);
    return index;
}

static bool merge_record(Sealer *sealer, Part *part, GError **error) {
    GError *problem = NULL;
    g_autoptr(Manifest) record = part_read_manifest(part, &problem);
    if (!record)
        return damage_tolerate(problem, sealer->warnings, error);
    if (sealer->ends && !lasting_ends_add(sealer->ends, sealer->manifest, record))
        return true;

    Renumbering *numbers = g_new(Renumbering, 1);
    *numbers = (Renumbering){
        .first_slice = sealer->manifest->slices->len,
        .n_slices = record->slices->len,
        .n_tasks = record->tasks->len,
        .tasks = g_new(uint32_t, record->tasks->len),
        .n_frames = record->n_frames,
    };
    g_ptr_array_add(sealer->renumberings, numbers);
    merge_slices(sealer->manifest, record);
    for (uint32_t i = 0; i < record->tasks->len; i++)
        numbers->tasks[i] = manifest_add_task(sealer->manifest, manifest_task(record, i));
    function_tasks_copy(sealer->manifest, record, numbers->tasks);
    g_autofree uint32_t *images = g_new(uint32_t, record->images->len);
    for (uint32_t i = 0; i < record->images->len; i++)
        images[i] = merge_image(sealer, manifest_image(record, i), part_body(part), numbers);

    if ((uint64_t)stack_tree_size(sealer->stacks) + record->n_frames > SEAL_FRAMES_MAX &&
        !write_frames(sealer, error))
        return false;
    g_autoptr(StackTree) stacks = part_read_stacks(part, record, &problem);
    if (!stacks)
        return damage_tolerate(problem, sealer->warnings, error);
    numbers->frames = merge_frames(sealer, stacks, images);
    return true;
}

static void add_to_totals(CountGroup *group, void *data) {
    Sealer *sealer = data;
    uint64_t samples = 0;
    for (size_t i = 0; i < group->n_counts; i++)
        samples += group->counts[i].samples;
    Slice *slice = manifest_slice(sealer->manifest, group->slice);
    /* What a record carries over is not among its samples, so it never counted as lost. */
    if (group->slice - sealer->numbers->first_slice < sealer->numbers->n_slices)
        slice->lost -= samples;
    manifest_meter(sealer->manifest, slice, group->meter)->samples += samples;
    sealer->image->samples += samples;
}

static void copy_group(CountGroup *group, void *data) {
    Sealer *sealer = data;
    const Renumbering *numbers = sealer->numbers;
    group->slice += numbers->first_slice;
    group->task = numbers->tasks[group->task];
    for (Count *count = group->counts; count < group->counts + group->n_counts; count++)
        count->caller = numbers->frames ? numbers->frames[count->caller] : 0;
    if (sealer->ends && group->cpu != CPU_ANY) {
        group->cpu = lasting_ends_find(sealer->ends, sealer->manifest, group->slice,
                                       manifest_task(sealer->manifest, group->task)->tid);
        EachGroup each = {add_to_totals, sealer};
        lasting_visit_each_slice(group, 1,
                                 &(LastingVisit){sealer->manifest, counts_visit_each, &each});
    } else {
        add_to_totals(group, sealer);
    }
    count_encoder_add(sealer->encoder, &sealer->image->id, group, sealer->out);
}

static bool write_image(Sealer *sealer, uint32_t index, GError **error) {
    ImageEntry *image = sealer->image = manifest_image(sealer->manifest, index);
    g_autofree char *name = g_strconcat(image_id_text(&image->id).text, EPOCH_SAMPLES_SUFFIX, NULL);
    const GArray *sources = sealer->sources->pdata[index];
    for (guint i = 0; i < sources->len; i++) {
        const Source *source = &g_array_index(sources, Source, i);
        const Renumbering *numbers = sealer->numbers = source->numbers;
        CountLimits limits = {manifest_slice(sealer->manifest, numbers->first_slice),
                              numbers->n_slices, numbers->n_tasks, numbers->n_frames, NULL};
        GError *problem = NULL;
        if (!counts_read(source->extent, &limits, &image->id, copy_group, sealer, &problem)) {
            g_prefix_error(&problem, "the journal (at byte %" G_GUINT64_FORMAT ") ",
                           source->extent.at);
            if (!damage_tolerate(problem, sealer->warnings, error))
                return false;
        }
        if (!write_out(sealer, name, &image->size, error))
            return false;
    }
    count_encoder_flush(sealer->encoder, &image->id, sealer->out);
    return write_out(sealer, name, &image->size, error);
}

static bool sync_folder(int folder_fd, GError **error) {
    g_autoptr(GPtrArray) names = folder_list(folder_fd, ".", error);
    for (guint i = 0; names && i < names->len; i++) {
        auto_fd int fd = file_open_regular(folder_fd, names->pdata[i]);
        if (fd < 0 || fsync(fd) < 0)
            return FAIL_ERRNO(error, "cannot sync an epoch");
    }
    return names && (fsync(folder_fd) == 0 || FAIL_ERRNO(error, "cannot sync an epoch"));
}

static bool write_body(Sealer *sealer, GError **error) {
    if (!write_frames(sealer, error))
        return false;
    for (uint32_t i = 0; i < sealer->manifest->images->len; i++)
        if (!write_image(sealer, i, error))
            return false;
    return true;
}

static Sealer sealer_make(GPtrArray *warnings) {
    return (Sealer){
        .manifest = manifest_new(),
        .stacks = stack_tree_new(),
        .renumberings = g_ptr_array_new_with_free_func(renumbering_free),
        .sources = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
        .warnings = warnings,
        .encoder = count_encoder_new_with(EFFORT_LESS),
        .out = g_string_new(NULL),
        .folder_fd = -1,
    };
}

bool waits_seal(Part *const *records, size_t n_records, GPtrArray *warnings, GString *out,
                GError **error) {
    g_autoptr(GString) counts = g_string_new(NULL), frames = g_string_new(NULL);
    g_auto(Sealer) sealer = sealer_make(warnings);
    sealer.ends = lasting_ends_new();
    sealer.counts = counts;
    sealer.frames = frames;
    for (size_t i = 0; i < n_records; i++) {
        if (!part_has_waits(records[i]))
            continue;
        GError *problem = NULL;
        g_autoptr(Part) waits = part_open_waits(records[i], &problem);
        if (waits ? !merge_record(&sealer, waits, error)
                  : !damage_tolerate(problem, warnings, error))
            return false;
    }
    if (sealer.manifest->slices->len == 0)
        return true;
    if (!write_body(&sealer, error))
        return false;
    manifest_encode(sealer.manifest, out);
    put_bytes(out, counts->str, counts->len);
    put_bytes(out, frames->str, frames->len);
    return true;
}

static bool write_epoch(Sealer *sealer, Part *const *records, size_t n_records, GError **error) {
    Manifest *manifest = sealer->manifest;
    if (!write_body(sealer, error) ||
        !waits_seal(records, n_records, sealer->warnings, sealer->out, error) ||
        !write_out(sealer, EPOCH_WAITS, &manifest->waits_size, error))
        return false;
    manifest_encode(manifest, sealer->out);
    return write_out(sealer, EPOCH_MANIFEST, &(uint64_t){0}, error) &&
           sync_folder(sealer->folder_fd, error);
}

static bool publish(int epochs_fd, const Slice *first, GError **error) {
    g_autofree char *start = layout_epoch_name(first->sequence, first->start_ns);
    g_autofree char *name = folder_unused_name(epochs_fd, start, "");
    return renameat(epochs_fd, UNSEALED, epochs_fd, name) == 0 ||
           FAIL_ERRNO(error, "cannot publish the epoch %s", name);
}

static bool seal_run(int epochs_fd, Part *const *records, size_t n_records, GPtrArray *warnings,
                     GError **error) {
    if (n_records == 0)
        return true;
    g_auto(Sealer) sealer = sealer_make(warnings);
    if (!tree_remove(epochs_fd, UNSEALED, error))
        return false;
    sealer.folder_fd = folder_ensure(epochs_fd, UNSEALED, STORE_FOLDER_MODE, error);
    bool sound = sealer.folder_fd >= 0;
    for (size_t i = 0; sound && i < n_records; i++)
        sound = merge_record(&sealer, records[i], error);
    bool empty = sealer.manifest->slices->len == 0;
    if (sound && !empty && write_epoch(&sealer, records, n_records, error) &&
        publish(epochs_fd, manifest_slice(sealer.manifest, 0), error))
        return true;
    tree_remove(epochs_fd, UNSEALED, NULL);
    return sound && empty;
}

static bool keep_record(int epochs_fd, const Part *record, GError **error) {
    const PartSummary *summary = part_summary(record);
    g_autofree char *start = layout_epoch_name(summary->first_sequence, summary->first_start_ns);
    g_autofree char *name = folder_unused_name(epochs_fd, start, KEPT_RECORD_SUFFIX);
    Extent body = part_body(record);
    size_t size = part_disk_bytes(record);
    g_autofree char *bytes = g_malloc(size);
    return (fd_read_at(body.fd, bytes, size, body.end - size) ||
            FAIL_ERRNO(error, "cannot read the journal")) &&
           file_publish(epochs_fd, name, bytes, size, STORE_FILE_MODE, error);
}

bool epoch_seal(int epochs_fd, Part *const *records, size_t n_records, GPtrArray *warnings,
                GError **error) {
    size_t first = 0;
    for (size_t i = 0; i < n_records; i++) {
        if (!part_has_unknown(records[i]))
            continue;
        if (!seal_run(epochs_fd, records + first, i - first, warnings, error) ||
            !keep_record(epochs_fd, records[i], error))
            return false;
        first = i + 1;
    }
    return first == n_records ||
           seal_run(epochs_fd, records + first, n_records - first, warnings, error);
}
