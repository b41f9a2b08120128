#include "lib/query/counting.h"

#include "lib/base/hash.h"
#include "lib/base/parallel.h"
#include "lib/format/function_tasks.h"
#include "lib/query/memory_use.h"
#include "lib/query/runtime_functions.h"
#include "lib/select/owner_sums.h"

#define NO_ORIGIN UINT32_MAX
#define LEAST_SHARED_BYTES (16 * KIB) /* fewer are counted sooner than a thread starts */

typedef struct {
    Scan *scan;
    PartSelection *selection;
    GPtrArray *queue; /* Job *, in the order in which they are begun */
    bool has_one_origin;
    bool is_serial;
    OwnerSums *owners;   /* or NULL */
    uint32_t *functions; /* for each of the part's: its number in the profile plus 1, or 0 */
    /* Two for each of the part's functions, by Context.is_direct: its context, or 0. NULL if that
     * also depends on the origin or the line. */
    uint32_t *contexts;
    uint64_t other_bytes; /* in memory, but for the images' cells */
    GError *failure;
} Counting;

/* One image of the part. What it adds to the whole scan waits here until it is finished. */
typedef struct {
    Counting *counting;
    uint32_t image; /* in the manifest */
    uint64_t size;  /* on disk */
    ImageSums *sums;
    FunctionSums *functions; /* or NULL */
    uint32_t origin;
    uint64_t samples, count;
    bool *has_slice; /* for each of the manifest's, while it is read */
    bool overflowed;
    GError *failure;
} Job;

/* Held by a job while it adds to the profile's tables. */
G_LOCK_DEFINE_STATIC(profile);

static uint32_t find_origin(Job *job, const CountGroup *group, const SliceMark *slice) {
    if (job->origin == NO_ORIGIN || !job->counting->has_one_origin) {
        G_LOCK(profile);
        job->origin = origins_find(job->counting->scan->origins, group->task, slice->host,
                                   slice->time_ns, group->cpu);
        G_UNLOCK(profile);
    }
    return job->origin;
}

/* NULL if the image's counts keep their offsets. */
static FunctionSums *find_function_sums(Job *job) {
    const Scan *scan = job->counting->scan;
    if (!job->functions && scan->by_function)
        job->functions = image_sums_by_function(job->sums, scan->archive);
    return job->functions;
}

/* `cell` gives the origin and event. */
static void sum_offsets(Job *job, const CountGroup *group, Cell cell, uint64_t weight) {
    const Count *counts = group->counts;
    if (find_function_sums(job)) {
        function_sums_add(job->functions, cell, counts, group->n_counts, weight);
        return;
    }
    for (size_t i = 0; i < group->n_counts; i++) {
        cell.offset = counts[i].offset;
        cell.amount = count_amount(&counts[i], weight);
        offset_sums_add(&job->sums->offsets, &cell);
    }
}

/* Keeps of the frame only what the rows tell apart. */
static uint64_t function_offset(const Counting *counting, const Frame *frame, bool with_line) {
    const QueryRun *run = counting->scan->run;
    uint32_t *number = &counting->functions[frame_function(frame)];
    if (!*number) {
        Frame own = *frame;
        runtime_functions_locate(run->profile, counting->selection->stacks, frame, &own.offset);
        *number = frame_function(&own) + 1;
    }
    return frame_of_function(*number - 1, with_line ? frame_line(frame) : 0, false).offset;
}

/* Most samples have one of a few contexts, so the latest are tried first. */
static uint32_t number_context(const Counting *counting, const Context *context) {
    uint64_t hash = hash_pair(context->function, context->origin);
    RecentContext *recent = &counting->scan->recent_contexts[hash >> (64 - RECENT_CONTEXT_BITS)];
    if (!recent->number || memcmp(&recent->context, context, sizeof *context) != 0)
        *recent = (RecentContext){*context, numbering_add(counting->scan->run->contexts, context)};
    return recent->number;
}

/* `context` lacks its function, which is the frame's. */
static uint32_t make_context(const Counting *counting, const CountGroup *group, const Frame *frame,
                             Context context) {
    QueryRun *run = counting->scan->run;
    const PartSelection *selection = counting->selection;
    bool by_line = query_rows_have_function_lines(run->query);
    context.function = function_offset(counting, frame, by_line);
    if (by_line)
        runtime_functions_note_use(
            run->profile, context.function, manifest_task(selection->manifest, group->task),
            manifest_slice(selection->manifest, group->slice), selection->part->archive);
    return number_context(counting, &context);
}

static uint32_t find_context(const Counting *counting, const CountGroup *group, const Frame *frame,
                             Context context) {
    if (!counting->contexts)
        return make_context(counting, group, frame, context);
    uint32_t *known = &counting->contexts[2 * (size_t)frame_function(frame) + context.is_direct];
    uint32_t number = __atomic_load_n(known, __ATOMIC_RELAXED);
    if (!number) {
        G_LOCK(profile);
        number = make_context(counting, group, frame, context);
        G_UNLOCK(profile);
        __atomic_store_n(known, number, __ATOMIC_RELAXED);
    }
    return number;
}

/* Whether the rows of samples that have a function depend on their own offsets too. */
static bool needs_both(const QueryRun *run) {
    const Keys *keys = &run->query->keys;
    return run->filters[SELECT_SYMBOL] || !query_rows_have_functions(run->query) ||
           (!run->query->functions_as_symbols &&
            (keys_have(keys, KEY_SYMBOL) || keys_have(keys, KEY_ADDRESS) ||
             keys_have(keys, KEY_LOOP)));
}

/* As sum_offsets(), for a task that may have functions. */
static void sum_functions(Job *job, const CountGroup *group, Cell cell, uint64_t weight) {
    const Counting *counting = job->counting;
    const PartSelection *selection = counting->selection;
    QueryRun *run = counting->scan->run;
    bool keeps_offsets = needs_both(run), is_generated = image_is_generated(job->sums->image);
    bool by_function = query_rows_have_functions(run->query);
    const FunctionSums *symbols = keeps_offsets ? find_function_sums(job) : NULL;
    for (Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        const Frame *frame = part_selection_function(selection, count);
        Context context = {.origin = cell.origin};
        context.is_direct = frame && is_generated &&
                            frame_is_function(stack_tree_frame(selection->stacks, count->caller));
        if (!frame || !(by_function || context.is_direct)) {
            sum_offsets(job, &(CountGroup){.n_counts = 1, .counts = count}, cell, weight);
            continue;
        }
        uint64_t offset = !keeps_offsets ? 0
                          : symbols      ? function_sums_round(symbols, count->offset)
                                         : count->offset;
        offset_sums_add(&job->sums->offsets,
                        &(Cell){offset,
                                find_context(counting, group, frame, context) | CONTEXT_FLAG,
                                cell.event, count_amount(count, weight)});
    }
}

static Amount total_group(Job *job, const CountGroup *group, const MeterMark *meter) {
    uint64_t samples = 0, count, excess = 0, any_excess = 0, any_kept = 0;
    bool overflowed = false;
    for (size_t i = 0; i < group->n_counts; i++) {
        overflowed |= __builtin_add_overflow(samples, group->counts[i].samples, &samples);
        excess += group->counts[i].excess;
        any_excess |= group->counts[i].excess;
        any_kept |= group->counts[i].kept;
    }
    overflowed |= __builtin_mul_overflow(samples, meter->weight, &count);
    count += excess;
    job->samples += samples;
    job->overflowed |= __builtin_add_overflow(job->count, count, &job->count) || overflowed;
    if (any_excess && meter->weight)
        __atomic_store_n(&profile_event(job->counting->scan->run->profile, meter->event)->scaled,
                         true, __ATOMIC_RELAXED);
    Amount total = {.samples = samples, .count = count};
    for (size_t i = 0; any_kept && i < group->n_counts; i++) {
        Amount amount = count_amount(&group->counts[i], 0);
        total.dropped += amount.dropped;
        total.extra_variance += amount.extra_variance;
    }
    return total;
}

static void note_throttling(const Scan *scan, const Task *task, uint64_t ns) {
    if (!task->wait.is_throttled)
        return;
    char *cgroup = (char *)profile_intern(scan->run->profile, task->cgroup);
    ns += GPOINTER_TO_SIZE(g_hash_table_lookup(scan->throttled, cgroup));
    g_hash_table_insert(scan->throttled, cgroup, GSIZE_TO_POINTER(ns));
}

static void sum_group(Job *job, const CountGroup *group) {
    Scan *scan = job->counting->scan;
    const SliceMark *slice = &scan->slices[group->slice];
    const Slice *stored = manifest_slice(scan->manifest, group->slice);
    const MeterMark *meter = &scan->meters[stored->first_meter + group->meter];
    if (meter->event == NO_EVENT)
        return;

    if (scan->threads && scan->run->query->waits.gives_variance)
        wait_threads_turn_to_variance(scan->threads, scan->manifest, group);
    Cell whole = {.origin = find_origin(job, group, slice), .event = meter->event};
    Cell cell = scan->by_offset ? whole : (Cell){.origin = ORIGIN_OF_OFFSETS};
    for (size_t i = 0; scan->for_stacks && i < group->n_counts; i++) {
        const Count *count = &group->counts[i];
        cell.offset = count->offset;
        cell.amount = count_amount(count, meter->weight);
        raw_stacks_add(scan->run->stacks, job->sums->image, cell, count->caller,
                       stored->flags & SLICE_STACKS);
    }
    bool has_functions = job->counting->functions &&
                         task_has_functions(job->counting->selection->manifest, group->task);
    if (!scan->for_rows)
        return;
    if (has_functions)
        sum_functions(job, group, cell, meter->weight);
    else if (!(stored->flags & SLICE_NO_OFFSETS) && !scan->run->profile->lacks_unnamed)
        sum_offsets(job, group, cell, meter->weight);
    whole.amount = total_group(job, group, meter);
    if (scan->throttled)
        note_throttling(scan, manifest_task(scan->manifest, group->task), whole.amount.count);
    if (!scan->by_offset)
        offset_sums_add(&job->sums->offsets, &whole);
}

/* Whether two groups of one origin count alike. */
static bool are_alike(const Scan *scan, const CountGroup *a, const CountGroup *b) {
    if (a->slice == b->slice && a->meter == b->meter)
        return true;
    const MeterMark *x = &scan->meters[group_meter(scan->manifest, a)];
    const MeterMark *y = &scan->meters[group_meter(scan->manifest, b)];
    return x->event == y->event && x->weight == y->weight &&
           manifest_slice(scan->manifest, a->slice)->flags ==
               manifest_slice(scan->manifest, b->slice)->flags;
}

/* Most groups have a few counts, so neighbours that the query does not tell apart go as one. */
static void sum_batch(Job *job, const CountGroup *groups, size_t n_groups) {
    const Counting *counting = job->counting;
    const Scan *scan = counting->scan;
    const Manifest *manifest = counting->selection->manifest;
    bool may_join = counting->has_one_origin && !query_is_of_waits(scan->run->query);
    bool reads_functions = counting->functions;
    for (const CountGroup *next = groups, *end = groups + n_groups; next < end;) {
        CountGroup group = *next++;
        job->has_slice[group.slice] = true;
        bool has_functions = reads_functions && task_has_functions(manifest, group.task);
        while (may_join && (!has_functions || counting->contexts) && next < end &&
               are_alike(scan, next, &group) && next->counts == group.counts + group.n_counts &&
               has_functions == (reads_functions && task_has_functions(manifest, next->task))) {
            job->has_slice[next->slice] = true;
            group.n_counts += next++->n_counts;
        }
        sum_group(job, &group);
    }
}

/* Those lie all over a large table, so they are sent for before the first is needed. */
static void fetch_functions(const PartSelection *selection, const CountGroup *groups, size_t n) {
    for (const CountGroup *group = groups; group < groups + n; group++)
        if (task_has_functions(selection->manifest, group->task))
            for (size_t i = 0; i < group->n_counts; i++)
                __builtin_prefetch(&selection->functions[group->counts[i].caller]);
}

/* Once memory is past its cap, the rest is passed over, and the scan then fails. */
static void sum_within_cap(CountGroup *groups, size_t n_groups, void *data) {
    Job *job = data;
    Counting *counting = job->counting;
    QueryRun *run = counting->scan->run;
    if (counting->owners) {
        owner_sums_add(counting->owners, groups, n_groups);
        return;
    }
    if (counting->is_serial)
        counting->other_bytes = memory_use_besides_cells(run);
    if (!memory_use_check(run, counting->other_bytes, NULL, NULL))
        return;
    size_t n_cells = job->sums->offsets.n_cells;
    if (counting->functions)
        fetch_functions(counting->selection, groups, n_groups);
    sum_batch(job, groups, n_groups);
    if (job->sums->offsets.n_cells > n_cells)
        __atomic_add_fetch(&run->n_cells, job->sums->offsets.n_cells - n_cells, __ATOMIC_RELAXED);
}

static void count_image(size_t number, void *data) {
    const Counting *counting = data;
    /* A copy, since neighbours in the array share cache lines. */
    Job *queued = counting->queue->pdata[number], job = *queued;
    const Manifest *manifest = counting->scan->manifest;
    g_autofree bool *has_slice = job.has_slice = g_new0(bool, manifest->slices->len);
    part_selection_visit_batches(counting->selection, job.image, sum_within_cap, &job,
                                 &job.failure);
    for (uint32_t i = 0; i < manifest->slices->len; i++)
        if (has_slice[i])
            span_widen(&job.sums->image->seen, slice_span(manifest_slice(manifest, i)));
    job.has_slice = NULL;
    function_sums_flush(job.sums->archived);
    *queued = job;
}

static void show_progress(G_GNUC_UNUSED size_t number, void *data) {
    const Counting *counting = data;
    query_progress(counting->scan->run, "reading", counting->selection->part->progress);
}

static int compare_sizes(const void *a, const void *b) {
    return ORDER((*(Job *const *)b)->size, (*(Job *const *)a)->size);
}

/* The largest go first, since a thread can get only a few jobs ahead of one that takes long. */
static void run_jobs(Counting *counting, GArray *jobs) {
    g_autoptr(GPtrArray) queue = counting->queue = g_ptr_array_sized_new(jobs->len);
    for (guint i = 0; i < jobs->len; i++)
        g_ptr_array_add(queue, &g_array_index(jobs, Job, i));
    if (!counting->is_serial)
        g_ptr_array_sort(queue, compare_sizes);
    parallel_run((ParallelJobs){count_image, show_progress, counting, counting->is_serial},
                 jobs->len);
}

static void sum_owner(CountGroup *group, void *data) {
    Job *job = data;
    size_t n_cells = job->sums->offsets.n_cells;
    sum_group(job, group);
    job->counting->scan->run->n_cells += job->sums->offsets.n_cells - n_cells;
}

static void finish_image(Counting *counting, const Job *job) {
    Scan *scan = counting->scan;
    scan->samples += job->samples;
    scan->overflowed |= job->overflowed;
    scan->overflowed |= __builtin_add_overflow(scan->count, job->count, &scan->count);
    if (job->failure)
        history_tolerate(job->failure, scan->run->profile->warnings,
                         counting->failure ? NULL : &counting->failure);
}

static gboolean end_archive(void *sums, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *data) {
    image_sums_end_archive(sums);
    return TRUE;
}

static void enter_archive(Scan *scan, Archive *archive) {
    if (archive == scan->archive)
        return;
    g_hash_table_foreach_remove(scan->archived, end_archive, NULL);
    archive_unref(scan->archive);
    scan->archive = archive ? archive_ref(archive) : NULL;
}

bool count_images(Scan *scan, PartSelection *selection, GError **error) {
    const HistoryPart *part = selection->part;
    enter_archive(scan, part->archive);
    g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(Job));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    Counting counting = {
        .scan = scan, .selection = selection, .has_one_origin = origins_are_one(scan->origins)};
    size_t n_functions =
        selection->functions ? function_table_size(stack_tree_functions(selection->stacks)) + 1 : 0;
    g_autofree uint32_t *functions = counting.functions = g_new0(uint32_t, n_functions);
    g_autofree uint32_t *contexts = counting.contexts =
        counting.has_one_origin && !query_rows_have_function_lines(scan->run->query)
            ? g_new0(uint32_t, 2 * n_functions)
            : NULL;
    if (functions && !scan->recent_contexts)
        scan->recent_contexts = g_new0(RecentContext, 1 << RECENT_CONTEXT_BITS);
    scan->run->has_read_functions |= functions != NULL;
    counting.is_serial = scan->for_stacks || !counting.has_one_origin ||
                         scan->run->filters[SELECT_CPU] || scan->native_functions ||
                         (functions && !contexts) || query_is_of_waits(scan->run->query);
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < selection->manifest->images->len; i++) {
        if (!selection->keeps_image[i])
            continue;
        Job job = {.counting = &counting,
                   .image = i,
                   .size = manifest_image(selection->manifest, i)->size,
                   .sums = query_sums(scan->run, selection->images[i]),
                   .origin = NO_ORIGIN};
        g_array_append_val(jobs, job);
        if (part->archive)
            g_hash_table_add(scan->archived, job.sums);
        bytes += job.size;
        /* Only a forged manifest lists an image twice. */
        counting.is_serial |= !g_hash_table_add(seen, job.sums);
    }
    counting.is_serial |= bytes < LEAST_SHARED_BYTES;
    counting.other_bytes = memory_use_besides_cells(scan->run);
    bool by_owner = scan->run->query->owners_only && jobs->len > 0;
    g_autoptr(OwnerSums) owners = counting.owners =
        by_owner ? owner_sums_new(selection->manifest) : NULL;
    counting.is_serial |= by_owner;
    scan->run->profile->lacks_unnamed |= by_owner;
    part_hold(part->part);
    run_jobs(&counting, jobs);
    part_release(part->part);
    if (owners)
        owner_sums_visit(owners, sum_owner, &g_array_index(jobs, Job, 0));
    for (guint i = 0; i < jobs->len; i++)
        finish_image(&counting, &g_array_index(jobs, Job, i));
    if (counting.failure)
        g_propagate_error(error, counting.failure);
    return !counting.failure &&
           memory_use_check(scan->run, memory_use_besides_cells(scan->run), part->store, error);
}
