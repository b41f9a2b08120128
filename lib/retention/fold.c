#include "lib/retention/fold.h"

#include <math.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/function_tasks.h"
#include "lib/format/layout.h"
#include "lib/format/path_links.h"
#include "lib/retention/buckets.h"
#include "lib/retention/fold_sums.h"
#include "lib/retention/function_tree.h"

#define BYTES_PER_FRAME 16      /* with its counts, as a first guess */
#define WAITS_SHARE_OF_STACKS 4 /* theirs may take a quarter as much again */

typedef struct {
    const Store *store;
    Part *const *parts;
    guint n_parts;
    const FoldOptions *options;
    GPtrArray *warnings;
    uint64_t left_bytes;
    Spool out, scratch;
    uint32_t flags; /* those that any slice has */
    bool is_empty;
} Fold;

/* One layer as it is made. */
typedef struct {
    Fold *fold;
    Layer layer;
    Manifest *manifest;
    Sums *sums;
    FunctionTree *functions; /* for LAYER_STACKS */

    /* How the indices of the part that is being read become the layer's. */
    const Manifest *from;
    const MeterPlace *meters;
    const uint32_t *tasks;
    uint32_t image;
} Maker;

static void maker_clear(Maker *maker) {
    sums_free(maker->sums);
    function_tree_free(maker->functions);
    manifest_free(maker->manifest);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Maker, maker_clear)

/* Sets `*manifest` to NULL if it is damaged. */
static bool read_input(const Maker *maker, Part *part, Manifest **manifest, GError **error) {
    if (!part_choose_layer(part, maker->layer))
        part_choose_layer(part, LAYER_ADDRESSES);
    GError *problem = NULL;
    *manifest = part_read_manifest(part, &problem);
    return *manifest || damage_tolerate(problem, maker->fold->warnings, error);
}

static bool make_buckets(Maker *maker, GError **error) {
    Fold *fold = maker->fold;
    bool minutes = maker->layer == LAYER_MINUTES;
    uint64_t width_ns = minutes                                    ? NS_PER_MINUTE
                        : fold->options->folding == FOLDING_HOURLY ? NS_PER_HOUR
                                                                   : NS_PER_DAY;
    uint64_t unreadable = 0;
    for (guint i = 0; i < fold->n_parts; i++) {
        g_autoptr(Manifest) from = NULL;
        if (!read_input(maker, fold->parts[i], &from, error))
            return false;
        const PartSummary *summary = part_summary(fold->parts[i]);
        if (from)
            buckets_add(maker->manifest, from, width_ns, minutes ? SLICE_NO_OFFSETS : 0);
        else
            unreadable += summary->samples + summary->lost;
    }
    buckets_finish(maker->manifest);
    for (uint32_t i = 0; i < maker->manifest->slices->len; i++) {
        fold->flags |= manifest_slice(maker->manifest, i)->flags;
        manifest_slice(maker->manifest, i)->lost += i == 0 ? unreadable : 0;
    }
    fold->is_empty |= maker->manifest->slices->len == 0;
    return true;
}

static void copy_group(CountGroup *group, void *data) {
    Maker *maker = data;
    const Slice *slice = manifest_slice(maker->from, group->slice);
    const MeterPlace *place = &maker->meters[slice->first_meter + group->meter];
    Count total = {0};
    for (Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        count->excess += count->samples * place->excess;
        count->caller = maker->functions ? count->caller : 0;
        total.samples += count->samples;
        total.excess += count->excess;
    }
    Slice *bucket = manifest_slice(maker->manifest, place->bucket);
    ImageEntry *image = manifest_image(maker->manifest, maker->image);
    bucket->lost -= total.samples;
    manifest_meter(maker->manifest, bucket, place->meter)->samples += total.samples;
    image->samples += total.samples;

    CountGroup own = {place->bucket, maker->tasks[group->task], place->meter, CPU_ANY, 1, &total};
    if (maker->layer != LAYER_MINUTES) {
        own.n_counts = group->n_counts;
        own.counts = group->counts;
    }
    if (maker->functions)
        function_tree_count(maker->functions, maker->image, &own);
    sums_add(maker->sums, maker->image, &own);
}

static uint32_t *fold_tasks(Manifest *folded, const Manifest *from) {
    uint32_t *numbers = g_new(uint32_t, from->tasks->len + 1);
    for (uint32_t i = 0; i < from->tasks->len; i++) {
        const Task *task = manifest_task(from, i);
        Task kept = {.pid = PID_UNKNOWN,
                     .tid = PID_UNKNOWN,
                     .app = task->app,
                     .cgroup = task->cgroup,
                     .command = task->command,
                     .ancestors = task->ancestors,
                     .user_name = task->user_name,
                     .container_name = task->container_name,
                     .pod = task->pod,
                     .user = task->user,
                     .wait = task->wait};
        numbers[i] = manifest_add_task(folded, &kept);
    }
    function_tasks_copy(folded, from, numbers);
    return numbers;
}

static bool copy_part(Maker *maker, Part *part, uint32_t most_new_frames, GError **error) {
    GPtrArray *warnings = maker->fold->warnings;
    g_autoptr(Manifest) from = NULL;
    if (!read_input(maker, part, &from, error))
        return false;
    g_autofree MeterPlace *meters = from ? buckets_place(maker->manifest, from) : NULL;
    if (!meters)
        return true;
    if (maker->functions &&
        !function_tree_add(maker->functions, part, from, most_new_frames, warnings, error))
        return false;
    g_autofree uint32_t *tasks = fold_tasks(maker->manifest, from);
    maker->from = from;
    maker->meters = meters;
    maker->tasks = tasks;
    for (uint32_t i = 0; i < from->images->len; i++) {
        if (manifest_image(from, i)->samples == 0 && !maker->functions)
            continue;
        maker->image = manifest_copy_image(maker->manifest, manifest_image(from, i));
        manifest_copy_links(maker->manifest, maker->image, manifest_image(from, i), tasks);
        GError *problem = NULL;
        if (!part_read_counts(part, from, i, copy_group, maker, &problem) &&
            !damage_tolerate(problem, warnings, error))
            return false;
    }
    if (maker->functions)
        function_tree_end_part(maker->functions);
    return sums_spill(maker->sums, error);
}

static void pause_fold(const Fold *fold) {
    if (fold->options->pause)
        fold->options->pause(fold->options->data);
}

/* Each part may add its share, by samples, of the frames that are left, or else a third of them:
 * most of a later part's frames are there already. */
static bool copy_parts(Maker *maker, uint32_t most_frames, GError **error) {
    const Fold *fold = maker->fold;
    double samples_left = 0;
    for (guint i = 0; i < fold->n_parts; i++)
        samples_left += (double)part_summary(fold->parts[i])->samples + 1;
    for (guint i = 0; i < fold->n_parts; i++) {
        double samples = (double)part_summary(fold->parts[i])->samples + 1;
        double share = MAX(samples / MAX(samples_left, samples), 1.0 / 3);
        uint32_t taken = maker->functions ? function_tree_size(maker->functions) : 0;
        uint32_t left = most_frames - MIN(taken, most_frames);
        if (!copy_part(maker, fold->parts[i], (uint32_t)(left * share), error))
            return false;
        samples_left -= samples;
        pause_fold(fold);
    }
    return true;
}

static bool cut_back(Spool *spool, uint64_t size, GError **error) {
    if (ftruncate(spool->fd, (off_t)size) < 0 || lseek(spool->fd, (off_t)size, SEEK_SET) < 0)
        return FAIL_ERRNO(error, "cannot write a folded day");
    *spool->left_bytes += spool->size - size;
    spool->size = size;
    return true;
}

static bool write_sums(Maker *maker, uint32_t most_frames, FoldedHead *head, GError **error) {
    Fold *fold = maker->fold;
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(Pruning) pruning =
        maker->functions ? function_tree_prune(maker->functions, most_frames) : NULL;
    if (!sums_write(maker->sums, pruning, &fold->out, error))
        return false;
    if (pruning) {
        stack_tree_encode(pruning_frames(pruning), bytes);
        maker->manifest->n_frames = stack_tree_size(pruning_frames(pruning));
        maker->manifest->stacks_size = bytes->len;
    }
    head->layer_at_le[maker->layer] = GUINT64_TO_LE(fold->out.size + bytes->len);
    manifest_encode(maker->manifest, bytes);
    pause_fold(fold);
    return spool_write(&fold->out, bytes, error);
}

/* Tries with fewer and fewer frames, while that helps: every innermost function stays. */
static bool write_pruned(Maker *maker, FoldedHead *head, GError **error) {
    Spool *out = &maker->fold->out;
    uint64_t start = out->size, wanted_bytes = maker->fold->options->stacks_bytes;
    uint64_t most = MIN(MAX(wanted_bytes / BYTES_PER_FRAME, FOLD_MIN_FRAMES),
                        function_tree_size(maker->functions));
    for (double before_bytes = INFINITY;;) {
        if (!write_sums(maker, (uint32_t)most, head, error))
            return false;
        double bytes = (double)(out->size - start), fraction = (double)wanted_bytes / bytes;
        if (fraction >= 1 || bytes > 0.9 * before_bytes || most <= FOLD_MIN_FRAMES)
            return true;
        if (!cut_back(out, start, error))
            return false;
        /* Some bytes are there however few the frames. */
        most = MAX((uint64_t)((double)most * 0.8 * fraction * fraction), FOLD_MIN_FRAMES);
        before_bytes = bytes;
    }
}

static bool write_layer(Fold *fold, Layer layer, uint32_t most_frames, FoldedHead *head,
                        GError **error) {
    g_auto(Maker) maker = {.fold = fold, .layer = layer, .manifest = manifest_new()};
    maker.sums = sums_new(maker.manifest, &fold->scratch);
    if (layer == LAYER_STACKS)
        maker.functions = function_tree_new(fold->store->fd, maker.manifest);
    if (!cut_back(&fold->scratch, 0, error) || !make_buckets(&maker, error))
        return false;
    return fold->is_empty || (copy_parts(&maker, most_frames, error) &&
                              (maker.functions ? write_pruned(&maker, head, error)
                                               : write_sums(&maker, 0, head, error)));
}

/* If that does not fit, starts again with a smaller tree, and finally with no stacks. */
static bool write_stacks(Fold *fold, FoldedHead *head, GError **error) {
    uint64_t start = fold->out.size;
    uint64_t most = CLAMP(8 * (fold->options->stacks_bytes / BYTES_PER_FRAME),
                          (uint64_t)16 * FOLD_MIN_FRAMES, FOLD_MAX_FRAMES);
    for (;; most = most > FOLD_MIN_FRAMES ? MAX(most / 16, FOLD_MIN_FRAMES) : 0) {
        g_autoptr(GError) problem = NULL;
        if (write_layer(fold, LAYER_STACKS, (uint32_t)most, head, &problem))
            return true;
        if (most == 0 || !error_is(problem, ERROR_OVER_QUOTA)) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        if (!cut_back(&fold->out, start, error))
            return false;
    }
}

/* Leaves room for the head, and fills in `head`. */
static bool write_layers(Fold *fold, FoldedHead *head, GError **error) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    block_append(bytes, BLOCK_FOLDED, NULL, head, sizeof *head);
    return spool_write(&fold->out, bytes, error) &&
           write_layer(fold, LAYER_MINUTES, 0, head, error) &&
           write_layer(fold, LAYER_ADDRESSES, 0, head, error) &&
           (!(fold->flags & SLICE_STACKS) || write_stacks(fold, head, error));
}

/* A head is too short to be compressed, so it fits the room that was left. */
static bool write_head(const Fold *fold, uint64_t at, const FoldedHead *head, GError **error) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    block_append(bytes, BLOCK_FOLDED, NULL, head, sizeof *head);
    return (lseek(fold->out.fd, (off_t)at, SEEK_SET) == (off_t)at &&
            fd_write_all(fold->out.fd, bytes->str, bytes->len)) ||
           FAIL_ERRNO(error, "cannot write a folded day");
}

/* The inputs' waits are folded in the same way, and follow in the same file. `fold` is a copy. */
static bool write_waits(Fold fold, FoldedHead *outer, GError **error) {
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func((GDestroyNotify)part_free);
    for (guint i = 0; i < fold.n_parts; i++) {
        GError *problem = NULL;
        if (!part_has_waits(fold.parts[i]))
            continue;
        Part *waits = part_open_waits(fold.parts[i], &problem);
        if (waits)
            g_ptr_array_add(parts, waits);
        else if (!damage_tolerate(problem, fold.warnings, error))
            return false;
    }
    if (parts->len == 0)
        return true;
    FoldOptions options = *fold.options;
    options.stacks_bytes /= WAITS_SHARE_OF_STACKS;
    fold.options = &options;
    fold.parts = (Part *const *)parts->pdata;
    fold.n_parts = parts->len;
    uint64_t at = fold.out.size;
    FoldedHead head = {0};
    if (!write_layers(&fold, &head, error))
        return false;
    outer->waits_at_le = fold.is_empty ? 0 : GUINT64_TO_LE(at);
    return write_head(&fold, at, &head, error);
}

/* The name tells what the file holds, so that a reader never finds other bytes under it. */
static char *folded_name(const Fold *fold) {
    const PartSummary *first = part_summary(fold->parts[0]);
    g_autofree char *start = layout_epoch_name(first->first_sequence, first->first_start_ns);
    g_autofree char *stem =
        g_strdup_printf("%s-%012" G_GUINT64_FORMAT, start,
                        part_summary(fold->parts[fold->n_parts - 1])->last_sequence);
    return folder_unused_name(fold->store->epochs_fd, stem,
                              fold->options->folding == FOLDING_HOURLY ? FOLDED_HOURLY_SUFFIX
                                                                       : FOLDED_DAILY_SUFFIX);
}

bool fold_parts(const Store *store, guint first, guint n, const FoldOptions *options,
                GPtrArray *warnings, GError **error) {
    g_auto(PendingFile) file = PENDING_FILE_INIT;
    g_auto(PendingFile) scratch = PENDING_FILE_INIT;
    if (!pending_file_create(&file, store->epochs_fd, STORE_FILE_MODE, error) ||
        !pending_file_create(&scratch, store->epochs_fd, STORE_FILE_MODE, error))
        return false;
    uint64_t rounding_bytes = 4 * layout_block_bytes(store->fd);
    Fold fold = {
        .store = store,
        .parts = (Part *const *)store->parts->pdata + first,
        .n_parts = n,
        .options = options,
        .warnings = warnings,
        .left_bytes = options->room_bytes - MIN(rounding_bytes, options->room_bytes),
        .out = {file.fd, 0, &fold.left_bytes},
        .scratch = {scratch.fd, 0, &fold.left_bytes},
    };
    g_autofree char *name = folded_name(&fold);
    FoldedHead head = {0};
    return write_layers(&fold, &head, error) &&
           (fold.is_empty ||
            (write_waits(fold, &head, error) && write_head(&fold, 0, &head, error) &&
             pending_file_publish(&file, name, error)));
}
