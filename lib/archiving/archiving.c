/* Copies part after part. Tasks, images and frames enter a part only as its counts refer to them,
 * which is what keeps out all that was not selected. */
#include "lib/archiving/archived_images.h"
#include "lib/format/command.h"
#include "lib/format/function_tasks.h"
#include "lib/format/path_links.h"
#include "lib/select/archived_selection.h"
#include "lib/select/shown_paths.h"

#define NOT_COPIED TASK_LEFT_OUT
#define MOST_HOSTS_IN_A_PART 1024

/* A part of the archive. The records of a journal make one. */
typedef struct {
    ArchiveLayer *layers[N_LAYERS];
    ArchiveSelection selection;
    FoldLevel folding;
    bool is_whole;
    const char *journal; /* the store whose next record may join it; or NULL */
} Batch;

typedef struct {
    ImageNeeds needs;
    SymbolVerdicts *symbols, *native_functions; /* or NULL */
    ArchiveWriter *writer;
    ArchiveTotals *totals;
    GStringChunk *strings;
    ArchiveSelection selection;
    Batch batch;
    bool selects_rows; /* by more than time, host and image */
    bool has_skipped;  /* a section of a newer everprof's, which may hold what is not selected */
} Archiving;

/* One layer of a part as it is copied. The arrays give each item's index in the copy. */
typedef struct {
    Archiving *archiving;
    PartSelection *selection;
    const Manifest *from;
    Layer layer;
    ArchiveLayer *to;
    uint32_t *slices, *tasks, *images, *frames;
    GArray *path;
    uint32_t image;
} Copy;

static void batch_clear(Batch *batch) {
    for (Layer layer = 0; layer < N_LAYERS; layer++)
        archive_layer_free(batch->layers[layer]);
    *batch = (Batch){0};
}

static void archiving_clear(Archiving *archiving) {
    batch_clear(&archiving->batch);
    archive_writer_free(archiving->writer);
    symbol_verdicts_free(archiving->symbols);
    symbol_verdicts_free(archiving->native_functions);
    image_needs_clear(&archiving->needs);
    g_string_chunk_free(archiving->strings);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Archiving, archiving_clear)

/* `selection`, `slices` and `tasks` are borrowed. */
static void copy_clear(Copy *copy) {
    g_free(copy->images);
    g_free(copy->frames);
    g_array_unref(copy->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Copy, copy_clear)

static uint32_t *map_new(size_t n) {
    return memset(g_new(uint32_t, n + 1), 0xff, (n + 1) * sizeof(uint32_t));
}

static bool tolerate(Archiving *archiving, GError *failure, GError **error) {
    Batch *batch = &archiving->batch;
    batch->is_whole = false;
    batch->selection.rows =
        selection_join(batch->selection.rows, LIMIT_DAMAGED, archiving->strings);
    return history_tolerate(failure, archiving->needs.profile->warnings, error);
}

static ImageNeed *need_of(const Copy *copy, uint32_t index) {
    return image_needs_find(&copy->archiving->needs, copy->selection->images[index]);
}

static uint32_t copy_image(Copy *copy, uint32_t index) {
    const ImageEntry *image = manifest_image(copy->from, index);
    if (copy->images[index] == NOT_COPIED)
        copy->images[index] = manifest_add_image(copy->to->manifest, &image->id, image->kind, NULL);
    return copy->images[index];
}

/* Comes last, when it is known which tasks were copied. */
static void copy_paths(Copy *copy) {
    for (uint32_t i = 0; i < copy->from->images->len; i++) {
        const ImageEntry *image = manifest_image(copy->from, i);
        if (copy->images[i] == NOT_COPIED)
            continue;
        g_autoptr(GPtrArray) paths = shown_paths_list(copy->selection, i);
        for (guint p = 0; p < paths->len; p++)
            manifest_add_image(copy->to->manifest, &image->id, image->kind, paths->pdata[p]);
        manifest_copy_links(copy->to->manifest, copy->images[i], image, copy->tasks);
    }
    shown_paths_add(copy->selection);
}

static Frame copy_frame(Copy *copy, const Frame *frame) {
    if (frame_is_function(frame))
        return stack_tree_adopt(copy->to->stacks, copy->selection->stacks, frame);
    image_need_add(need_of(copy, frame->image), frame->offset);
    return (Frame){frame->offset, copy_image(copy, frame->image), 0};
}

static uint32_t copy_stack(Copy *copy, uint32_t number) {
    const StackTree *stacks = copy->selection->stacks;
    g_array_set_size(copy->path, 0);
    for (; copy->frames[number] == NOT_COPIED; number = stack_tree_frame(stacks, number)->caller)
        g_array_append_val(copy->path, number);
    uint32_t caller = copy->frames[number];
    for (guint i = copy->path->len; i-- > 0;) {
        number = g_array_index(copy->path, uint32_t, i);
        Frame own = copy_frame(copy, stack_tree_frame(stacks, number));
        own.caller = caller;
        caller = copy->frames[number] = stack_tree_add(copy->to->stacks, &own);
    }
    return caller;
}

/* Leaves the counts to write at the start of the group, and returns how many they are. */
static size_t copy_counts(Copy *copy, const CountGroup *group) {
    ImageNeed *need = need_of(copy, copy->image);
    size_t n = 0;
    for (size_t i = 0; i < group->n_counts; i++) {
        Count count = group->counts[i];
        if (!count.samples)
            continue;
        need->is_sampled = true;
        if (copy->layer != LAYER_MINUTES)
            image_need_add(need, count.offset);
        if (copy->layer == LAYER_ADDRESSES)
            copy->archiving->totals->samples += count.samples;
        count.caller = copy->frames ? copy_stack(copy, count.caller) : 0;
        Count *last = n ? &group->counts[n - 1] : NULL;
        if (last && last->offset == count.offset && last->caller == count.caller)
            count_add(last, &count);
        else
            group->counts[n++] = count;
    }
    return n;
}

static uint32_t copy_task(const Copy *copy, Task task) {
    if (copy->archiving->needs.query->whole_commands)
        return manifest_add_task(copy->to->manifest, &task);
    g_autofree char *command = command_in_form(task.command, COMMAND_BRIEF);
    g_autofree char *ancestors = command_in_form(task.ancestors, COMMAND_BRIEF);
    task.command = command;
    task.ancestors = ancestors;
    return manifest_add_task(copy->to->manifest, &task);
}

static void copy_group(CountGroup *group, void *data) {
    Copy *copy = data;
    uint32_t *task = &copy->tasks[group->task];
    if ((group->n_counts = copy_counts(copy, group)) == 0)
        return;
    if (*task == NOT_COPIED)
        *task = copy_task(copy, *manifest_task(copy->from, group->task));
    group->slice = copy->slices[group->slice];
    group->task = *task;
    archive_layer_add(copy->to, copy_image(copy, copy->image), group);
}

static void copy_slice(Copy *copy, uint32_t index) {
    const Archiving *archiving = copy->archiving;
    Manifest *to = copy->to->manifest;
    const Slice *slice = manifest_slice(copy->from, index);
    Slice own = *slice;
    own.host = manifest_add_host(to, manifest_host(copy->from, slice->host));
    if (archiving->needs.options->without_stacks)
        own.flags &= ~(uint32_t)SLICE_STACKS;
    /* Exact counts and programs' totals tell of all that ran. */
    bool has_all = !*archiving->selection.images && !archiving->selects_rows;
    if (!has_all)
        own.exact = (Packed){0};
    copy->slices[index] =
        manifest_add_slice(to, &own, slice->n_meters ? manifest_meter(copy->from, slice, 0) : NULL);
    for (uint32_t p = 0; has_all && p < slice->n_programs; p++)
        manifest_add_program(to, manifest_program(copy->from, slice, p));
}

static bool read_stacks(Copy *copy, GError **error) {
    if (copy->from->n_frames == 0 || copy->archiving->needs.options->without_stacks)
        return true;
    GError *failure = NULL;
    if (!part_selection_read_stacks(copy->selection, &failure)) {
        Manifest *to = copy->to->manifest;
        for (uint32_t i = 0; i < copy->from->slices->len; i++)
            if (copy->slices[i] != NOT_COPIED)
                manifest_slice(to, copy->slices[i])->flags &= ~(uint32_t)SLICE_STACKS;
        return tolerate(copy->archiving, failure, error);
    }
    copy->frames = map_new(copy->from->n_frames);
    copy->frames[0] = 0;
    return true;
}

static bool select_functions(Archiving *archiving, PartSelection *selection, GError **error) {
    if (!archiving->native_functions)
        return true;
    GError *failure = NULL;
    return part_selection_read_functions(selection, archiving->native_functions, &failure) ||
           tolerate(archiving, failure, error);
}

static PartSelection *select_layer(const Archiving *archiving, const HistoryPart *part,
                                   const Manifest *manifest, const bool *wanted) {
    Profile *profile = archiving->needs.profile;
    PartSelection *selection =
        part_selection_new(part, manifest, wanted, &profile->catalog, profile->filters);
    selection->symbols = archiving->symbols;
    return selection;
}

/* `tasks` is filled in; but the layer of stacks is given that of addresses. */
static bool copy_layer(Archiving *archiving, PartSelection *selection, Layer layer, uint32_t *tasks,
                       GError **error) {
    const Manifest *from = selection->manifest;
    ArchiveLayer **to = &archiving->batch.layers[layer];
    *to = *to ?: archive_layer_new();
    g_autofree uint32_t *slices = map_new(from->slices->len);
    g_auto(Copy) copy = {.archiving = archiving,
                         .selection = selection,
                         .from = from,
                         .layer = layer,
                         .to = *to,
                         .slices = slices,
                         .tasks = tasks,
                         .images = map_new(from->images->len),
                         .path = g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    if (from->hosts->len > MOST_HOSTS_IN_A_PART)
        return FAIL(error, ERROR_TOO_MANY, "%s has more than %d hosts in one epoch; leave it out",
                    selection->part->store, MOST_HOSTS_IN_A_PART);
    for (uint32_t i = 0; i < from->slices->len; i++)
        if (selection->slices[i])
            copy_slice(&copy, i);
    if (!read_stacks(&copy, error) || !select_functions(archiving, selection, error))
        return false;
    for (copy.image = 0; copy.image < from->images->len; copy.image++) {
        GError *failure = NULL;
        if (!part_selection_visit(selection, copy.image, copy_group, &copy, &failure) &&
            !tolerate(archiving, failure, error))
            return false;
    }
    copy_paths(&copy);
    if (!archiving->needs.options->without_stacks)
        function_tasks_copy(copy.to->manifest, from, tasks);
    return true;
}

/* Takes the minutes that lie in the wanted hours or days. */
static bool copy_minutes(Archiving *archiving, const HistoryPart *part, const bool *wanted,
                         GError **error) {
    GError *failure = NULL;
    g_autoptr(Manifest) from = part_read_manifest(part->part, &failure);
    if (!from)
        return history_tolerate(failure, archiving->needs.profile->warnings, error);
    g_autofree bool *minutes = g_new0(bool, from->slices->len);
    for (uint32_t i = 0, b = 0, n = part->manifest->slices->len; i < from->slices->len; i++) {
        uint64_t sequence = manifest_slice(from, i)->sequence;
        while (b < n && slice_last_sequence(manifest_slice(part->manifest, b)) < sequence)
            b++;
        minutes[i] = b < n && wanted[b] && manifest_slice(part->manifest, b)->sequence <= sequence;
    }
    g_autofree uint32_t *tasks = map_new(from->tasks->len);
    g_autoptr(PartSelection) selection = select_layer(archiving, part, from, minutes);
    return !selection->has_slices || copy_layer(archiving, selection, LAYER_MINUTES, tasks, error);
}

static bool copy_folded_stacks(Archiving *archiving, const HistoryPart *part, const bool *wanted,
                               uint32_t *tasks, GError **error) {
    GError *failure = NULL;
    g_autoptr(Manifest) from = part_read_stacks_layer(part, &failure);
    if (!from)
        return tolerate(archiving, failure, error);
    ArchiveLayer **layers = archiving->batch.layers;
    const Manifest *addresses = layers[LAYER_ADDRESSES]->manifest;
    layers[LAYER_STACKS] = archive_layer_new();
    for (uint32_t i = 0; i < addresses->tasks->len; i++)
        manifest_add_task(layers[LAYER_STACKS]->manifest, manifest_task(addresses, i));
    g_autoptr(PartSelection) selection = select_layer(archiving, part, from, wanted);
    for (uint32_t i = 0; i < from->tasks->len; i++)
        if (tasks[i] == NOT_COPIED)
            part_selection_drop_task(selection, i);
    return copy_layer(archiving, selection, LAYER_STACKS, tasks, error);
}

static bool flush(Archiving *archiving, GError **error) {
    Batch *batch = &archiving->batch;
    const ArchiveSelection *texts = &batch->selection;
    if (!batch->layers[LAYER_ADDRESSES])
        return true;
    if (MAX(strlen(texts->slices), MAX(strlen(texts->images), strlen(texts->rows))) >
        ARCHIVE_MAX_SELECTION_BYTES)
        return FAIL(error, ERROR_USAGE, "an archive records at most %d KiB of selectors; use globs",
                    (int)(ARCHIVE_MAX_SELECTION_BYTES / KIB));
    archive_writer_add_part(archiving->writer, texts, batch->is_whole, batch->folding,
                            batch->layers);
    batch_clear(batch);
    return true;
}

static bool begin_batch(Archiving *archiving, const HistoryPart *part, GError **error) {
    Batch *batch = &archiving->batch;
    const char *journal = !part_epoch_name(part->part) && !part->repeated ? part->store : NULL;
    if (journal && journal == batch->journal) {
        const Manifest *manifest = batch->layers[LAYER_ADDRESSES]->manifest;
        if (manifest_slice(manifest, manifest->slices->len - 1)->sequence <
            manifest_slice(part->manifest, 0)->sequence)
            return true;
    }
    if (!flush(archiving, error))
        return false;
    const ArchiveSelection *new = &archiving->selection;
    const ArchiveSelection *old = part->limits ?: &(ArchiveSelection){"", "", ""};
    *batch = (Batch){.selection = {selection_join(old->slices, new->slices, archiving->strings),
                                   selection_join(old->images, new->images, archiving->strings),
                                   selection_join(old->rows, new->rows, archiving->strings)},
                     .folding = part_folding(part->part),
                     .is_whole = part->is_whole && !part->repeated && !*new->images && !*new->rows,
                     .journal = journal};
    return true;
}

/* Minutes have no offsets to tell a function by, and no processes. A thinned part needs them only
 * for the exact totals of images. */
static bool takes_minutes(const Archiving *archiving, const Part *part) {
    if (part_folding(part) == FOLDING_THINNED)
        return part_summary(part)->dropped > 0 && !archiving->selects_rows;
    return !archiving->symbols && !archiving->native_functions;
}

static bool copy_part(const HistoryPart *part, void *data, GError **error) {
    Archiving *archiving = data;
    const Query *query = archiving->needs.query;
    const Manifest *from = part->manifest;
    if (query->progress)
        query->progress("writing", part->progress, query->progress_data);
    g_autoptr(PartSelection) selection = select_layer(archiving, part, from, part->wanted);
    const bool *wanted = selection->slices;
    if (!selection->has_slices)
        return true;
    archiving->has_skipped |=
        part_has_unknown(part->part) || (part->archive && part->archive->has_unknown);
    g_autofree uint32_t *tasks = map_new(from->tasks->len);
    if (!begin_batch(archiving, part, error) ||
        !copy_layer(archiving, selection, LAYER_ADDRESSES, tasks, error))
        return false;
    if (takes_minutes(archiving, part->part) && part_choose_layer(part->part, LAYER_MINUTES) &&
        !copy_minutes(archiving, part, wanted, error))
        return false;
    return archiving->needs.options->without_stacks || !part_has_layer(part->part, LAYER_STACKS) ||
           copy_folded_stacks(archiving, part, wanted, tasks, error);
}

bool archive_write(const Query *query, Profile *profile, const ArchiveOptions *options, FILE *out,
                   ArchiveTotals *totals, GError **error) {
    *totals = (ArchiveTotals){0};
    g_auto(Archiving) archiving = {
        .needs = image_needs_make(query, profile, options),
        .symbols = symbol_verdicts_new(profile->filters[SELECT_SYMBOL], &query->names),
        .native_functions = symbol_verdicts_new(profile->filters[SELECT_FUNCTION], &query->names),
        .writer = archive_writer_new(out),
        .totals = totals,
        .strings = g_string_chunk_new(KIB)};
    ArchiveSelection *texts = &archiving.selection;
    *texts = selection_record(&query->selection, archiving.strings);
    archiving.selects_rows = *texts->rows;
    if (options->without_stacks)
        texts->rows = selection_join(texts->rows, LIMIT_NO_STACKS, archiving.strings);
    Selection selection = query->selection;
    selection.by_minute = false;
    selection.totals = TOTALS_NONE;
    if (!history_walk(&selection, copy_part, &archiving, &SPAN_EMPTY, profile->warnings, error) ||
        !flush(&archiving, error) ||
        !image_needs_write(&archiving.needs, archiving.writer, totals, error))
        return false;
    if (archiving.has_skipped)
        g_ptr_array_add(profile->warnings,
                        g_strdup("a newer everprof stored more about these samples, which this one "
                                 "leaves out; upgrade everprof to archive that too"));
    totals->bytes = archive_writer_finish(archiving.writer);
    return true;
}
