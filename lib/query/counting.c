#include "lib/query/counting.h"

#include "lib/base/pipeline.h"

#define NO_ORIGIN UINT32_MAX
#define LEAST_SHARED_BYTES (16 * KIB) /* fewer are counted sooner than a thread starts */

typedef struct {
    Scan *scan;
    const HistoryPart *part;
    GArray *jobs; /* Job */
    bool is_serial;
    GError *failure;
} Counting;

/* One image of the part. What it adds to the whole scan waits here until it is finished. */
typedef struct {
    Counting *counting;
    const ImageEntry *entry;
    Image *image;
    FunctionSums *sums; /* or NULL */
    uint32_t origin;
    uint64_t count, program_own_samples;
    bool overflowed;
    GError *failure;
} Job;

static bool cpu_is_selected(Scan *scan, int32_t cpu) {
    Filter *filter = scan->run->filters[SELECT_CPU];
    if (!filter || cpu < 0 || cpu >= REMEMBERED_CPUS)
        return filter_keeps_number(filter, cpu);
    if (!scan->cpu_verdicts[cpu])
        scan->cpu_verdicts[cpu] = filter_keeps_number(filter, cpu) ? 1 : -1;
    return scan->cpu_verdicts[cpu] > 0;
}

static uint32_t find_origin(Job *job, const CountGroup *group, const SliceMark *slice) {
    G_LOCK_DEFINE_STATIC(origins);
    if (job->origin == NO_ORIGIN || job->counting->is_serial) {
        G_LOCK(origins);
        job->origin = origins_find(job->counting->scan->origins, group->task, slice->host,
                                   slice->time_ns, group->cpu);
        G_UNLOCK(origins);
    }
    return job->origin;
}

static void tally_group(CountGroup *group, void *data) {
    Job *job = data;
    Scan *scan = job->counting->scan;
    const SliceMark *slice = &scan->slices[group->slice];
    if (!slice->host || !scan->tasks[group->task] || !cpu_is_selected(scan, group->cpu))
        return;
    const Slice *stored = manifest_slice(scan->manifest, group->slice);
    const MeterMark *meter = &scan->meters[stored->first_meter + group->meter];
    if (meter->event == NO_EVENT)
        return;

    Cell whole = {.origin = find_origin(job, group, slice), .event = meter->event};
    Cell cell = scan->by_offset ? whole : (Cell){.origin = ORIGIN_OF_OFFSETS};
    bool has_offsets = scan->for_rows && !(stored->flags & SLICE_NO_OFFSETS);
    uint64_t *samples = &whole.amount.samples, excess = 0;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        job->overflowed |= __builtin_add_overflow(*samples, count->samples, samples);
        cell.offset = count->offset;
        cell.amount = (Amount){count->samples, count->samples * meter->weight + count->excess};
        excess += count->excess;
        if (!job->sums && group->counts + group->n_counts - count > TALLY_LOOK_AHEAD)
            tally_expect(&job->image->tally, (Cell){.offset = count[TALLY_LOOK_AHEAD].offset,
                                                    .origin = cell.origin,
                                                    .event = cell.event});
        if (has_offsets && job->sums)
            function_sums_add(job->sums, &cell);
        else if (has_offsets)
            tally_add(&job->image->tally, &cell);
        if (scan->for_stacks)
            raw_stacks_add(scan->run->stacks, job->image, cell, count->caller,
                           stored->flags & SLICE_STACKS);
    }
    if (!scan->for_rows)
        return;
    job->overflowed |= __builtin_mul_overflow(*samples, meter->weight, &whole.amount.count);
    whole.amount.count += excess;
    if (excess && meter->weight)
        __atomic_store_n(&profile_event(scan->run->profile, meter->event)->scaled, true,
                         __ATOMIC_RELAXED);
    job->overflowed |= __builtin_add_overflow(job->count, whole.amount.count, &job->count);
    if (!scan->by_offset)
        tally_add(&job->image->tally, &whole);
    const char *program = scan->run->selected_program;
    if (program && g_strcmp0(job->image->path, program) == 0 &&
        g_strcmp0(manifest_task(scan->manifest, group->task)->app, program) == 0)
        job->program_own_samples += *samples;
}

static void count_image(size_t number, void *data) {
    const Counting *counting = data;
    const HistoryPart *part = counting->part;
    /* A copy, since neighbours in the array share cache lines. */
    Job job = g_array_index(counting->jobs, Job, number);
    job.sums = counting->scan->for_rows ? rounding_find(counting->scan->rounding, job.image) : NULL;
    part_read_counts(part->part, part->manifest, job.entry - manifest_image(part->manifest, 0),
                     tally_group, &job, &job.failure);
    if (job.sums)
        function_sums_flush(job.sums);
    g_array_index(counting->jobs, Job, number) = job;
}

static void finish_image(size_t number, void *data) {
    Counting *counting = data;
    Scan *scan = counting->scan;
    const Job *job = &g_array_index(counting->jobs, Job, number);
    query_progress(scan->run, "reading", counting->part->progress);
    scan->overflowed |= job->overflowed;
    scan->overflowed |= __builtin_add_overflow(scan->count, job->count, &scan->count);
    scan->run->program_own_samples += job->program_own_samples;
    if (job->failure)
        history_tolerate(job->failure, scan->run->profile->warnings,
                         counting->failure ? NULL : &counting->failure);
}

bool count_images(Scan *scan, const HistoryPart *part, Image *const *images, GError **error) {
    g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(Job));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    Counting counting = {.scan = scan,
                         .part = part,
                         .jobs = jobs,
                         .is_serial = scan->for_stacks || scan->run->filters[SELECT_CPU] ||
                                      !origins_are_one(scan->origins)};
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < part->manifest->images->len; i++) {
        if (!images[i])
            continue;
        Job job = {.counting = &counting,
                   .entry = manifest_image(part->manifest, i),
                   .image = images[i],
                   .origin = NO_ORIGIN};
        g_array_append_val(jobs, job);
        bytes += job.entry->size;
        /* Only a forged manifest lists an image twice. */
        counting.is_serial |= !g_hash_table_add(seen, images[i]);
    }
    counting.is_serial |= bytes < LEAST_SHARED_BYTES;
    pipeline_run((Pipeline){count_image, finish_image, &counting, counting.is_serial}, jobs->len);
    if (counting.failure)
        g_propagate_error(error, counting.failure);
    return !counting.failure;
}
