/* The inputs' counts are read twice: to sum the strata, and to draw from them. Only one input's
 * tables and stacks are in memory at a time. */
#include "lib/retention/candidates.h"

#include <math.h>

#include "lib/base/radix_sort.h"
#include "lib/format/command.h"
#include "lib/format/function_tasks.h"
#include "lib/format/lasting.h"
#include "lib/format/path_links.h"
#include "lib/retention/buckets.h"
#include "lib/retention/stack_copy.h"

#define MOST_STRATA 600000
/* A shorter wait is drawn from as samples are, unless it lasts through its part. */
#define LEAST_LASTING_BUCKETS 5

typedef enum {
    PASS_TOTALS, /* over a thinned input's exact totals */
    PASS_CENSUS,
    PASS_DRAW,
} Pass;

typedef struct {
    Candidates *all;
    const ThinOptions *options;
    GPtrArray *warnings;
    GArray *pools;
    Draw draw;
    uint64_t n_counts, n_lasting;

    /* Of the input that is being read. */
    Pass pass;
    uint32_t input; /* from 1 */
    bool has_totals;
    const Manifest *from;
    const MeterPlace *places;
    const uint32_t *owners;
    uint32_t image;
} Reader;

void candidates_clear(Candidates *candidates) {
    strata_free(candidates->strata);
    manifest_free(candidates->manifest);
    manifest_free(candidates->owners);
    stack_tree_free(candidates->stacks);
    g_clear_pointer(&candidates->rows, g_array_unref);
    *candidates = (Candidates){0};
}

/* Sets `*manifest` to NULL if it is damaged. */
static bool read_manifest(const Reader *reader, Part *part, TaskDetail detail, Manifest **manifest,
                          GError **error) {
    GError *problem = NULL;
    *manifest = part_read_manifest_with(part, detail, &problem);
    return *manifest || damage_tolerate(problem, reader->warnings, error);
}

/* Readers tell by a part's lack of waits that its slices have none. In one file with others that
 * have, the slices must say so themselves. */
static void mark_without_waits(Manifest *manifest) {
    for (uint32_t i = 0; i < manifest->slices->len; i++)
        if (!manifest_slice(manifest, i)->no_waits)
            manifest_slice(manifest, i)->no_waits = NO_WAITS_OLDER;
}

static bool make_buckets(const Reader *reader, Part *const *parts, guint n_parts, GError **error) {
    Manifest *buckets = reader->all->manifest;
    uint64_t unreadable = 0;
    bool any_has_waits = false;
    for (guint i = 0; i < n_parts; i++)
        any_has_waits |= part_has_waits(parts[i]);
    for (guint i = 0; i < n_parts; i++) {
        g_autoptr(Manifest) from = NULL;
        part_choose_layer(parts[i], LAYER_ADDRESSES);
        if (!read_manifest(reader, parts[i], KINDS_OF_TASKS, &from, error))
            return false;
        if (from && any_has_waits && !part_has_waits(parts[i]))
            mark_without_waits(from);
        if (from)
            buckets_add(buckets, from, NS_PER_MINUTE);
        else
            unreadable += part_summary(parts[i])->samples + part_summary(parts[i])->lost;
    }
    for (uint32_t i = 0; i < buckets->slices->len; i++) {
        manifest_slice(buckets, i)->lost += i == 0 ? unreadable : 0;
        reader->all->minutes += bucket_minutes(buckets, i);
    }
    return true;
}

static uint32_t *find_owners(Manifest *owners, const Manifest *from) {
    uint32_t *numbers = g_new(uint32_t, from->tasks->len + 1);
    for (uint32_t i = 0; i < from->tasks->len; i++) {
        const Task *task = manifest_task(from, i);
        g_autofree char *command = command_in_form(task->command, COMMAND_BRIEF);
        g_autofree char *ancestors =
            task->wait.state ? NULL : command_in_form(task->ancestors, COMMAND_BRIEF);
        Task owner = {.pid = PID_UNKNOWN,
                      .tid = PID_UNKNOWN,
                      .comm = task->app ? NULL : task->comm, /* which then names the command */
                      .app = task->app,
                      .cgroup = task->cgroup,
                      .command = command,
                      .ancestors = ancestors,
                      .user_name = task->user_name,
                      .container_name = task->container_name,
                      .pod = task->pod,
                      .user = task->user,
                      .wait = {task->wait.state, task->wait.is_throttled, task->wait.has_run, 0}};
        numbers[i] = manifest_add_task(owners, &owner);
    }
    return numbers;
}

static CountRow row_of(const Reader *reader, const CountGroup *group, MeterPlace place,
                       const Count *count) {
    return (CountRow){.offset = count->offset,
                      .image = reader->image,
                      .slice = place.bucket,
                      .meter = place.meter,
                      .task = group->task,
                      .caller = count->caller,
                      .cpu = group->cpu,
                      .stratum = NO_STRATUM,
                      .input = reader->input,
                      .samples = count->samples,
                      .kept = count_kept(count)};
}

static void add_sum(Sum *sum, const CountRow *row) {
    sum->samples += row->samples;
    sum->events += row->events;
}

static void take_counts(Reader *reader, const CountGroup *group, MeterPlace place,
                        uint64_t weight) {
    Strata *strata = reader->all->strata;
    uint32_t number =
        strata_find(strata, place.bucket, place.meter, reader->owners[group->task], reader->image);
    Stratum *stratum = strata_at(strata, number);
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        CountRow row = row_of(reader, group, place, count);
        row.stratum = number;
        row.events = count->samples * weight + count->excess;
        if (row.samples == 0)
            continue;
        if (reader->pass == PASS_DRAW) {
            if (stratum->kept > 0)
                draw_offer(&reader->draw, &g_array_index(reader->pools, Pool, stratum->pool), row);
            continue;
        }
        if (reader->pass == PASS_TOTALS || !reader->has_totals)
            add_sum(&stratum->exact, &row);
        if (reader->pass == PASS_CENSUS) {
            add_sum(&stratum->weighted, &row);
            stratum->kept += row.kept;
            reader->n_counts++;
        }
    }
}

/* Of a slice of waits, which has a meter unless it is forged. */
static uint32_t bucket_of(const Reader *reader, uint32_t slice) {
    const Manifest *from = reader->from;
    return slice < from->slices->len && manifest_slice(from, slice)->n_meters
               ? reader->places[manifest_slice(from, slice)->first_meter].bucket
               : UINT32_MAX;
}

/* Takes the slices [first, end) of a lasting wait as one ordinary count in each bucket. */
static void take_slices(Reader *reader, const CountGroup *lasting, uint32_t first, uint32_t end) {
    Count count = {.offset = lasting->counts->offset, .caller = lasting->counts->caller};
    CountGroup group = {.task = lasting->task, .cpu = CPU_ANY, .n_counts = 1, .counts = &count};
    for (uint32_t i = first; i < end; i++) {
        const Slice *slice = manifest_slice(reader->from, i);
        if (slice->n_meters == 0)
            continue;
        const Meter *meter = manifest_meter(reader->from, slice, 0);
        count.samples += lasting_samples(slice, meter);
        count.excess += meter->enabled_ns;
        if (i + 1 < end && bucket_of(reader, i + 1) == bucket_of(reader, i))
            continue;
        take_counts(reader, &group, reader->places[slice->first_meter], 0);
        count.samples = count.excess = 0;
    }
}

/* The buckets that it fills stay one lasting wait. */
static void take_lasting(Reader *reader, const CountGroup *group) {
    uint32_t n_slices = reader->from->slices->len, first = group->slice;
    uint32_t end =
        first + MIN(MIN((uint32_t)group->cpu, LASTING_MOST_SLICES) + 1, n_slices - first);
    uint32_t from = first, to = end;
    while (from < to && first > 0 && bucket_of(reader, from) == bucket_of(reader, first - 1))
        from++;
    while (from < to && bucket_of(reader, to - 1) == bucket_of(reader, end))
        to--;
    uint32_t bucket = bucket_of(reader, from), last = from < to ? bucket_of(reader, to - 1) : 0;
    bool stays = from < to && bucket <= last && last != UINT32_MAX &&
                 (last - bucket + 1 >= LEAST_LASTING_BUCKETS || to - from == n_slices) &&
                 reader->n_lasting < THIN_MAX_COUNTS / 2;
    take_slices(reader, group, first, stays ? from : end);
    if (!stays)
        return;
    take_slices(reader, group, to, end);
    reader->n_lasting++;
    CountRow row = row_of(reader, group, (MeterPlace){bucket, 0}, group->counts);
    row.cpu = (int32_t)MIN(last - bucket, LASTING_MOST_SLICES);
    if (reader->pass == PASS_DRAW)
        g_array_append_val(reader->draw.rows, row);
}

static void take_group(CountGroup *group, void *data) {
    Reader *reader = data;
    const Slice *slice = manifest_slice(reader->from, group->slice);
    if (slice->flags & SLICE_WAITS && group->cpu != CPU_ANY)
        take_lasting(reader, group);
    else
        take_counts(reader, group, reader->places[slice->first_meter + group->meter],
                    meter_weight(manifest_meter(reader->from, slice, group->meter)));
}

static uint32_t look_up_image(uint32_t image, void *images) {
    return ((const uint32_t *)images)[image];
}

/* Copies the tasks and stacks of the rows that were drawn from this input. Tasks keep their order,
 * by which readers tell a thread's latest name. */
static bool adopt_rows(const Reader *reader, Part *part, uint32_t *images, GError **error) {
    Candidates *all = reader->all;
    const Manifest *from = reader->from;
    GError *problem = NULL;
    g_autoptr(StackTree) stacks = part_read_stacks(part, from, &problem);
    if (!stacks && !damage_tolerate(problem, reader->warnings, error))
        return false;
    g_autoptr(StackCopy) copy =
        stacks ? stack_copy_new(stacks, all->stacks, look_up_image, images) : NULL;
    g_autofree uint32_t *tasks = g_new0(uint32_t, from->tasks->len + 1);
    CountRow *rows = (void *)all->rows->data;
    for (guint i = 0; i < all->rows->len; i++)
        if (rows[i].input == reader->input)
            tasks[rows[i].task] = 1;
    for (uint32_t i = 0; i < from->tasks->len; i++)
        tasks[i] =
            tasks[i] ? manifest_add_task(all->manifest, manifest_task(from, i)) : TASK_LEFT_OUT;
    for (guint i = 0; i < all->rows->len; i++) {
        if (rows[i].input != reader->input)
            continue;
        rows[i].task = tasks[rows[i].task];
        rows[i].caller = copy ? stack_copy_add(copy, rows[i].caller) : 0;
    }
    function_tasks_copy(all->manifest, from, tasks);
    for (uint32_t i = 0; i < from->images->len; i++)
        manifest_copy_links(all->manifest, images[i], manifest_image(from, i), tasks);
    return true;
}

static bool read_input(Reader *reader, Part *part, Pass pass, GError **error) {
    Candidates *all = reader->all;
    g_autoptr(Manifest) from = NULL;
    part_choose_layer(part, pass == PASS_TOTALS ? LAYER_MINUTES : LAYER_ADDRESSES);
    if (!read_manifest(reader, part, pass == PASS_DRAW ? EACH_TASK : KINDS_OF_TASKS, &from, error))
        return false;
    g_autofree MeterPlace *places = from ? buckets_place(all->manifest, from) : NULL;
    if (!places)
        return true;
    g_autofree uint32_t *owners = find_owners(all->owners, from);
    g_autofree uint32_t *images = g_new(uint32_t, from->images->len + 1);
    reader->pass = pass;
    reader->has_totals = part_has_layer(part, LAYER_MINUTES);
    reader->from = from;
    reader->places = places;
    reader->owners = owners;
    for (uint32_t i = 0; i < from->images->len; i++) {
        const ImageEntry *image = manifest_image(from, i);
        reader->image = images[i] = manifest_copy_image(all->manifest, image);
        if (pass != PASS_DRAW)
            manifest_copy_links(all->owners, manifest_copy_image(all->owners, image), image,
                                owners);
        GError *problem = NULL;
        if (!part_read_stored_counts(part, from, i, take_group, reader, &problem) &&
            !damage_tolerate(problem, reader->warnings, error))
            return false;
    }
    if (pass == PASS_DRAW && !adopt_rows(reader, part, images, error))
        return false;
    if (reader->options->pause)
        reader->options->pause(reader->options->data);
    return true;
}

/* Where damage has parted a bucket's totals from its samples, the samples count. */
static void reconcile(const Candidates *all) {
    g_autofree uint64_t *surplus = g_new0(uint64_t, all->manifest->slices->len);
    for (uint32_t i = 0; i < strata_size(all->strata); i++) {
        const Stratum *stratum = strata_at(all->strata, i);
        surplus[stratum->slice] += stratum->exact.samples - stratum->weighted.samples;
    }
    for (uint32_t i = 0; i < strata_size(all->strata); i++) {
        Stratum *stratum = strata_at(all->strata, i);
        if (surplus[stratum->slice])
            stratum->exact = stratum->weighted;
    }
}

static bool take_census(Reader *reader, Part *const *parts, guint n_parts, GError **error) {
    for (guint i = 0; i < n_parts; i++) {
        if ((part_has_layer(parts[i], LAYER_MINUTES) &&
             !read_input(reader, parts[i], PASS_TOTALS, error)) ||
            !read_input(reader, parts[i], PASS_CENSUS, error))
            return false;
        if (n_parts > 1 &&
            (strata_size(reader->all->strata) > MOST_STRATA ||
             (reader->options->bytes == THIN_NOTHING && reader->n_counts > THIN_MAX_COUNTS)))
            return FAIL(error, ERROR_OVER_QUOTA, "there is too much to thin at once");
    }
    reconcile(reader->all);
    return true;
}

static uint64_t caller_of(const void *row) {
    return ((const CountRow *)row)->caller;
}

static uint64_t offset_of(const void *row) {
    return ((const CountRow *)row)->offset;
}

static uint64_t image_of(const void *row) {
    return ((const CountRow *)row)->image;
}

bool candidates_read(Candidates *all, Part *const *parts, guint n_parts, const ThinOptions *options,
                     GPtrArray *warnings, GError **error) {
    *all = (Candidates){.manifest = manifest_new(),
                        .owners = manifest_new(),
                        .stacks = stack_tree_new(),
                        .rows = g_array_new(FALSE, FALSE, sizeof(CountRow))};
    all->strata = strata_new(all->manifest, all->owners);
    Reader reader = {.all = all, .options = options, .warnings = warnings};
    if (!make_buckets(&reader, parts, n_parts, error))
        return false;
    if (all->manifest->slices->len == 0)
        return true;
    if (!take_census(&reader, parts, n_parts, error))
        return false;

    all->per_minute = reader.n_counts > THIN_MAX_COUNTS ? THIN_MAX_COUNTS / all->minutes : INFINITY;
    g_autoptr(GArray) pools = strata_allot(all->strata, all->per_minute);
    reader.pools = pools;
    reader.draw = (Draw){all->rows, options->seed, 0};
    reader.n_lasting = 0;
    for (reader.input = 1; reader.input <= n_parts; reader.input++)
        if (!read_input(&reader, parts[reader.input - 1], PASS_DRAW, error))
            return false;
    stack_tree_shrink(all->stacks);
    radix_sort(all->rows->data, all->rows->len, sizeof(CountRow), caller_of);
    radix_sort(all->rows->data, all->rows->len, sizeof(CountRow), offset_of);
    radix_sort(all->rows->data, all->rows->len, sizeof(CountRow), image_of);
    return true;
}
