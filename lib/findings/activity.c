#include "lib/findings/activity.h"

#include <math.h>

#include "lib/base/hash.h"
#include "lib/base/parallel.h"
#include "lib/query/totals.h"
#include "lib/select/cgroups.h"
#include "lib/select/part_selection.h"

#define PAGE_STEPS 32
#define MOST_SERIES 65536
#define MOST_PAGES (1 << 19) /* 128 MiB */
#define MOST_PROCESSES (1 << 18)
#define FEWEST_KEPT_WAITS 20    /* of a minute, besides the lasting ones */
#define LEAST_PROCESS_SAMPLES 5 /* in one part */

struct Page {
    float seconds[PAGE_STEPS], samples[PAGE_STEPS];
};

typedef struct {
    HostActivity *host; /* NULL if the slice is not counted */
    uint32_t step;
} SliceMark;

typedef struct {
    Series *series; /* NULL until it is met */
    Presence presence;
} TaskMark;

typedef struct {
    uint32_t task, slice, meter;
    Amount amount;
} GroupSum;

typedef struct {
    GArray *sums; /* GroupSum */
    GError *failure;
} ImageJob;

typedef struct {
    const ActivityRequest *request;
    Activity *activity;
    Filter *filters[N_SELECTORS];
    Catalog catalog;
    GHashTable *by_key; /* a set of Series */
    GHashTable *units;  /* an interned cgroup -> its unit */
    size_t n_pages;

    /* Of the part that is being read. */
    PartSelection *selection;
    bool has_weights;
    SliceMark *slices;
    TaskMark *tasks;
    double *seconds_per_count; /* for each meter; 0 if it is not counted */
    uint64_t *weights;         /* likewise */
    ImageJob *jobs;
    GError *failure;
} Reader;

uint32_t activity_step(const Activity *activity, int64_t ns) {
    uint64_t step = span_ns((Span){activity->start_ns, ns}) / activity->step_ns;
    return (uint32_t)MIN(step, activity->n_steps);
}

double host_seconds(const HostActivity *host, WaitState state, uint32_t from, uint32_t to) {
    double seconds = 0;
    for (uint32_t step = from; step < to; step++)
        seconds += host_watched(host, state)[step];
    return seconds;
}

void series_add_to(const Series *series, Load *loads) {
    for (uint32_t step = series->presence.first; step <= series->presence.last; step++) {
        const struct Page *page = series->pages[step / PAGE_STEPS];
        if (!page) {
            step |= PAGE_STEPS - 1;
            continue;
        }
        loads[step].seconds += page->seconds[step % PAGE_STEPS];
        loads[step].samples += page->samples[step % PAGE_STEPS];
    }
}

double series_seconds(const Series *series, uint32_t from, uint32_t to) {
    double seconds = 0;
    to = MIN(to, series->presence.last + 1);
    for (uint32_t step = MAX(from, series->presence.first); step < to; step++)
        if (series->pages[step / PAGE_STEPS])
            seconds += series->pages[step / PAGE_STEPS]->seconds[step % PAGE_STEPS];
    return seconds;
}

/* How many independent samples were taken. Several looks at one wait are one sample, as is a wait
 * through a whole slice. */
static double taken_samples(Amount amount, const Task *task, const Slice *slice) {
    if (task->wait.state == WAIT_NONE)
        return (double)amount.samples;
    if (task->wait.has_run)
        return ldexp((double)amount.samples, -task->wait.doublings);
    return fmin((double)amount.samples, (double)amount.count / (double)MAX(slice->duration_ns, 1));
}

/* How many they are worth after thinning. Every test of noise counts these, and nothing else. */
static double kept_samples(Amount amount, const Task *task, const Slice *slice) {
    double taken = taken_samples(amount, task, slice);
    return taken / (1 + taken * (amount_dispersion(amount) - 1) / (double)MAX(amount.samples, 1));
}

/* Kept samples have unequal weights, so two loads are worth less than the sum of their samples. */
static double joined_samples(Load a, Load b) {
    if (a.seconds <= 0 || b.seconds <= 0 || a.samples <= 0 || b.samples <= 0)
        return a.samples + b.samples;
    return pow(a.seconds + b.seconds, 2) /
           (a.seconds * a.seconds / a.samples + b.seconds * b.seconds / b.samples);
}

static guint key_hash(const void *key) {
    return hash_bytes(key, sizeof(SeriesKey));
}

static gboolean key_equal(const void *a, const void *b) {
    return memcmp(a, b, sizeof(SeriesKey)) == 0;
}

static guint process_hash(const void *process) {
    return hash_bytes(process, offsetof(ProcessUse, presence));
}

static gboolean process_equal(const void *a, const void *b) {
    return memcmp(a, b, offsetof(ProcessUse, presence)) == 0;
}

/* Takes the text. */
static const char *intern_taken(const Reader *reader, char *text) {
    g_autofree char *taken = text;
    return text_set_intern(reader->request->strings, taken && *taken ? taken : NULL);
}

static SeriesKey key_of(const Reader *reader, const Task *task, HostActivity *host) {
    GHashTable *strings = reader->request->strings;
    void *cgroup = (char *)text_set_intern(strings, task->cgroup), *unit = NULL;
    if (!g_hash_table_lookup_extended(reader->units, cgroup, NULL, &unit)) {
        unit = (char *)intern_taken(reader, cgroup_unit(cgroup));
        g_hash_table_insert(reader->units, cgroup, unit);
    }
    const char *user = text_set_intern(strings, task->user_name);
    if (!user && task->user.scope != USER_UNKNOWN)
        user = intern_taken(reader, g_strdup_printf("%u", task->user.uid));
    return (SeriesKey){host,
                       unit,
                       text_set_intern(strings, task->container_name),
                       user,
                       intern_taken(reader, task_command(task, COMMAND_BRIEF)),
                       intern_taken(reader, command_in_form(task->ancestors, COMMAND_BRIEF)),
                       task->wait.state};
}

static Series *find_series(Reader *reader, SeriesKey key, const char *app) {
    Activity *activity = reader->activity;
    Series *series = g_hash_table_lookup(reader->by_key, &key);
    if (series)
        return series;
    if (activity->series->len >= MOST_SERIES && (key.command || key.unit || key.user)) {
        activity->is_capped = true;
        return find_series(reader, (SeriesKey){key.host, .state = key.state}, NULL);
    }
    series = g_new(Series, 1);
    *series = (Series){key, text_set_intern(reader->request->strings, app), NO_PRESENCE,
                       .images = g_array_new(FALSE, FALSE, sizeof(ImageUse)),
                       .pages = g_new0(struct Page *, activity->n_steps / PAGE_STEPS + 1)};
    g_ptr_array_add(activity->series, series);
    g_hash_table_add(reader->by_key, series);
    return series;
}

static bool is_use_of(const GArray *uses, guint at, const ImageEntry *image) {
    return memcmp(&g_array_index(uses, ImageUse, at).id, &image->id, sizeof image->id) == 0;
}

static void note_image(const Reader *reader, Series *series, const ImageEntry *image,
                       Presence presence) {
    GArray *uses = series->images;
    guint at = series->latest_image;
    if (at >= uses->len || !is_use_of(uses, at, image))
        for (at = 0; at < uses->len && !is_use_of(uses, at, image);)
            at++;
    if (at == uses->len) {
        bool is_program = series->app && g_ptr_array_find_with_equal_func(image->paths, series->app,
                                                                          g_str_equal, NULL);
        const char *path = is_program ? series->app : image->paths->pdata[0];
        ImageUse use = {image->id, text_set_intern(reader->request->strings, path), NO_PRESENCE};
        g_array_append_val(uses, use);
    }
    series->latest_image = at;
    presence_add(&g_array_index(uses, ImageUse, at).presence, presence);
}

static void add_sum(Reader *reader, const GroupSum *sum, const ImageEntry *image) {
    const Manifest *manifest = reader->selection->manifest;
    const Task *task = manifest_task(manifest, sum->task);
    SliceMark slice = reader->slices[sum->slice];
    TaskMark *mark = &reader->tasks[sum->task];
    if (!mark->series || mark->series->key.host != slice.host)
        *mark = (TaskMark){find_series(reader, key_of(reader, task, slice.host), task->app),
                           NO_PRESENCE};
    Series *series = mark->series;
    if (!series->pages[slice.step / PAGE_STEPS] && reader->n_pages >= MOST_PAGES) {
        reader->activity->is_capped = true;
        series = find_series(reader, (SeriesKey){slice.host, .state = series->key.state}, NULL);
    }
    struct Page **page = &series->pages[slice.step / PAGE_STEPS];
    reader->n_pages += !*page;
    *page = *page ?: g_new0(struct Page, 1);

    double seconds = (double)sum->amount.count * reader->seconds_per_count[sum->meter];
    Presence now = {slice.step, slice.step,
                    kept_samples(sum->amount, task, manifest_slice(manifest, sum->slice))};
    if (sum->amount.dropped && series->key.state != WAIT_NONE)
        slice.host->wait_missed[slice.step] =
            fmax(slice.host->wait_missed[slice.step], seconds / (double)amount_kept(sum->amount));
    uint32_t at = slice.step % PAGE_STEPS;
    Load before = {(*page)->seconds[at], (*page)->samples[at]};
    (*page)->seconds[at] += (float)seconds;
    (*page)->samples[at] =
        (float)(reader->has_weights ? joined_samples(before, (Load){seconds, now.samples})
                                    : before.samples + now.samples);
    if (manifest_slice(manifest, sum->slice)->start_ns < reader->request->totals_from_ns)
        seconds = 0;
    series->seconds += seconds;
    presence_add(&series->presence, now);
    if (series->key.state != WAIT_NONE)
        return;
    slice.host->used_seconds += seconds;
    presence_add(&mark->presence, now);
    if ((image->kind == IMAGE_FILE || image->kind == IMAGE_KERNEL) && image->paths->len)
        note_image(reader, series, image, now);
}

typedef struct {
    const Reader *reader;
    GArray *sums;
} Summing;

static void sum_groups(CountGroup *groups, size_t n_groups, void *data) {
    const Summing *summing = data;
    const Reader *reader = summing->reader;
    guint n = summing->sums->len;
    GroupSum *sums = (void *)g_array_set_size(summing->sums, n + (guint)n_groups)->data;
    for (const CountGroup *group = groups; group < groups + n_groups; group++) {
        GroupSum sum = {group->task, group->slice,
                        .meter = group_meter(reader->selection->manifest, group)};
        for (size_t i = 0; i < group->n_counts; i++)
            amount_add(&sum.amount, count_amount(&group->counts[i], reader->weights[sum.meter]));
        if (reader->seconds_per_count[sum.meter] > 0 && sum.amount.samples)
            sums[n++] = sum;
    }
    g_array_set_size(summing->sums, n);
}

static void read_image(size_t image, void *data) {
    const Reader *reader = data;
    ImageJob *job = &reader->jobs[image];
    job->sums = g_array_new(FALSE, FALSE, sizeof(GroupSum));
    part_selection_visit_batches(reader->selection, (uint32_t)image, sum_groups,
                                 &(Summing){reader, job->sums}, &job->failure);
}

static void add_image(size_t image, void *data) {
    Reader *reader = data;
    ImageJob *job = &reader->jobs[image];
    g_autoptr(GArray) sums = job->sums;
    for (guint i = 0; i < sums->len; i++)
        add_sum(reader, &g_array_index(sums, GroupSum, i),
                manifest_image(reader->selection->manifest, (uint32_t)image));
    if (job->failure)
        history_tolerate(job->failure, reader->activity->warnings,
                         reader->failure ? NULL : &reader->failure);
}

static HostActivity *find_host(const Reader *reader, const char *name) {
    Activity *activity = reader->activity;
    name = text_set_intern(reader->request->strings, name);
    for (guint i = activity->hosts->len; i-- > 0;)
        if (((HostActivity *)activity->hosts->pdata[i])->name == name)
            return activity->hosts->pdata[i];
    HostActivity host = {name,
                         g_new0(double, activity->n_steps),
                         g_new0(double, activity->n_steps),
                         g_new0(double, activity->n_steps),
                         g_new0(double, activity->n_steps),
                         .sampled = SPAN_EMPTY};
    g_ptr_array_add(activity->hosts, g_memdup2(&host, sizeof host));
    return activity->hosts->pdata[activity->hosts->len - 1];
}

/* The event that is counted in that slice, which is a clock if it has one; or NULL. */
static const char *choose_event(const Reader *reader, const Slice *slice) {
    const char *chosen = NULL, *asked = reader->request->event;
    for (uint32_t m = 0; m < slice->n_meters; m++) {
        const char *event = manifest_meter(reader->selection->manifest, slice, m)->event;
        if (!event || !reader->selection->meters[slice->first_meter + m])
            continue;
        if ((slice->flags & SLICE_WAITS) ||
            (asked ? g_str_equal(event, asked) : event_counts_time(event)))
            return event;
        if (!asked && g_str_equal(event, "cycles") && !(slice->flags & SLICE_COMMAND))
            chosen = event;
    }
    return chosen;
}

/* Thinning keeps a sample of each command that ran, but not of each process or of each command that
 * waited. The weights that add_sum() meets tell what may be missed, unless only some are read. */
static void note_missed(const Reader *reader, const Slice *slice, uint32_t m, SliceMark mark) {
    const Meter *meter = manifest_meter(reader->selection->manifest, slice, m);
    Selection others = reader->request->query->selection;
    bool reads_some = reader->request->wants;
    for (Selector s = 0; s < N_SELECTORS; s++)
        reads_some |= others.patterns[s] && s != SELECT_HOST && s != SELECT_EVENT;
    others.patterns[SELECT_COMMAND] = NULL;
    bool is_of_waits = slice->flags & SLICE_WAITS;
    if (is_of_waits ? !reads_some : selection_has_exact_total(&others))
        return;
    double kept = is_of_waits ? FEWEST_KEPT_WAITS : (double)MAX(meter->samples - meter->dropped, 1);
    double *missed = &(is_of_waits ? mark.host->wait_missed : mark.host->cpu_missed)[mark.step];
    *missed = fmax(*missed, (double)meter->dropped / kept * (double)meter_weight(meter) *
                                reader->seconds_per_count[slice->first_meter + m]);
}

/* Samples of cycles share the slice's busy time. A slice that lost samples, or left CPUs unsampled,
 * counts as that much shorter. */
static void mark_slice(Reader *reader, uint32_t index) {
    const Manifest *manifest = reader->selection->manifest;
    const Slice *slice = manifest_slice(manifest, index);
    const char *event = choose_event(reader, slice);
    uint32_t step = activity_step(reader->activity, slice->start_ns);
    if (!event || step == reader->activity->n_steps)
        return;
    double all = 0, missed = (double)slice->lost, count = 0;
    for (uint32_t m = 0; m < slice->n_meters; m++) {
        const Meter *meter = manifest_meter(manifest, slice, m);
        uint64_t weight = reader->weights[slice->first_meter + m] = meter_weight(meter);
        all += (double)meter->samples;
        missed += (double)meter->throttled;
        count += meter->event == event ? (double)meter->samples * (double)weight : 0;
    }
    bool is_of_waits = slice->flags & SLICE_WAITS;
    double kept = is_of_waits || missed == 0 ? 1 : all / (all + missed), ns_per_count = 1;
    if (!is_of_waits && slice->gap_ns < slice->capacity_ns)
        kept *= 1 - (double)slice->gap_ns / (double)slice->capacity_ns;
    if (!is_of_waits && !reader->request->event && !event_counts_time(event))
        ns_per_count = count > 0 ? kept * (double)slice->busy_ns / count : 0;
    if (kept == 0 || (all > 0 && ns_per_count == 0))
        return;
    for (uint32_t m = 0; m < slice->n_meters; m++)
        if (manifest_meter(manifest, slice, m)->event == event)
            reader->seconds_per_count[slice->first_meter + m] = ns_per_count / NS_PER_SECOND;

    HostActivity *host = find_host(reader, manifest_host(manifest, slice->host)->name);
    reader->slices[index] = (SliceMark){host, step};
    for (uint32_t m = 0; m < slice->n_meters; m++)
        if (manifest_meter(manifest, slice, m)->dropped)
            note_missed(reader, slice, m, reader->slices[index]);
    reader->activity->has_waits |= is_of_waits;
    span_widen(&host->sampled, slice_span(slice));
    if (!reader->selection->part->is_counted)
        (is_of_waits ? host->wait_seconds : host->cpu_seconds)[step] +=
            kept * (double)slice->duration_ns / NS_PER_SECOND;
}

/* Returns whether any task is left. */
static bool drop_unwanted_tasks(const Reader *reader) {
    const ActivityRequest *request = reader->request;
    PartSelection *selection = reader->selection;
    const Manifest *manifest = selection->manifest;
    HostActivity host = {text_set_intern(request->strings, manifest_host(manifest, 0)->name),
                         .sampled = SPAN_EMPTY};
    bool has_any = false;
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        bool is_wanted = selection->tasks[i] &&
                         (task->wait.state == WAIT_NONE || wait_state_is_blocked(task->wait.state));
        if (is_wanted && request->wants && manifest->hosts->len == 1) {
            SeriesKey key = key_of(reader, task, &host);
            is_wanted = request->wants(&key, request->data);
        }
        if (!is_wanted)
            part_selection_drop_task(selection, i);
        has_any |= is_wanted;
    }
    return has_any;
}

static void note_processes(const Reader *reader) {
    const Manifest *manifest = reader->selection->manifest;
    GHashTable *processes = reader->activity->processes;
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        const TaskMark *mark = &reader->tasks[i];
        if (task->pid <= 0 || mark->presence.samples < LEAST_PROCESS_SAMPLES)
            continue;
        ProcessUse use = {mark->series, task->born_ms, task->pid, mark->presence};
        ProcessUse *known = g_hash_table_lookup(processes, &use);
        if (known)
            presence_add(&known->presence, use.presence);
        else if (g_hash_table_size(processes) < MOST_PROCESSES)
            g_hash_table_add(processes, g_memdup2(&use, sizeof use));
    }
}

static PartSelection *select_part(Reader *reader, const HistoryPart *part) {
    return part_selection_new(part, part->manifest, part->wanted, &reader->catalog,
                              reader->filters);
}

static bool survey_part(const HistoryPart *part, void *reader, G_GNUC_UNUSED GError **error) {
    part_selection_free(select_part(reader, part));
    return true;
}

static bool read_part(const HistoryPart *part, void *data, GError **error) {
    Reader *reader = data;
    const Query *query = reader->request->query;
    const Manifest *manifest = part->manifest;
    if (query->progress)
        query->progress("reading", part->progress, query->progress_data);
    g_autoptr(PartSelection) selection = reader->selection = select_part(reader, part);
    reader->has_weights = part_summary(part->part)->dropped &&
                          !(manifest_slice(manifest, 0)->flags & SLICE_NO_OFFSETS);
    g_autofree SliceMark *slices = reader->slices = g_new0(SliceMark, manifest->slices->len);
    g_autofree TaskMark *tasks = reader->tasks = g_new0(TaskMark, manifest->tasks->len);
    g_autofree double *scales = reader->seconds_per_count = g_new0(double, manifest->meters->len);
    g_autofree uint64_t *weights = reader->weights = g_new0(uint64_t, manifest->meters->len);
    g_autofree ImageJob *jobs = reader->jobs = g_new0(ImageJob, manifest->images->len);
    for (uint32_t i = 0; i < manifest->slices->len; i++)
        mark_slice(reader, i);
    if (!selection->has_slices || !drop_unwanted_tasks(reader))
        return true;
    bool is_serial = reader->filters[SELECT_CPU] || part_disk_bytes(part->part) < 64 * KIB;
    part_hold(part->part);
    parallel_run((ParallelJobs){read_image, add_image, reader, is_serial}, manifest->images->len);
    part_release(part->part);
    note_processes(reader);
    if (!reader->failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&reader->failure));
    return false;
}

static bool walk(Reader *reader, SampleKind samples, GError **error) {
    Selection selection = reader->request->query->selection;
    selection.samples = samples;
    selection.range = reader->request->range;
    selection.by_minute = true;
    selection.takes_digests = reader->request->step_ns >= NS_PER_MINUTE;
    selection.ignores_processes = samples == SAMPLES_OF_WAITS;
    if (selection_is_of_owners(&selection))
        selection.totals =
            reader->request->step_ns % NS_PER_HOUR ? TOTALS_BY_MINUTE : TOTALS_BY_HOUR;
    if (samples == SAMPLES_OF_WAITS)
        g_clear_pointer(&reader->filters[SELECT_EVENT], filter_free);
    bool needs_survey = reader->filters[SELECT_IMAGE] || reader->filters[SELECT_EXCLUDE_IMAGE];
    for (Selector selector = 0; selector < N_SELECTORS; selector++)
        needs_survey |= filter_needs_survey(reader->filters[selector]);
    if (needs_survey && !history_walk(&selection, survey_part, reader, &SPAN_EMPTY, NULL, error))
        return false;
    catalog_forget_verdicts(&reader->catalog);
    return history_walk(&selection, read_part, reader, &SPAN_EMPTY, reader->activity->warnings,
                        error);
}

static Activity *attempt(const ActivityRequest *request, GError **error) {
    int64_t start_ns = time_floor(request->range.since_ns, request->step_ns);
    g_autoptr(Activity) activity = g_new(Activity, 1);
    *activity = (Activity){
        start_ns,
        request->step_ns,
        (uint32_t)(span_ns((Span){start_ns, request->range.until_ns - 1}) / request->step_ns + 1),
        g_ptr_array_new(),
        g_ptr_array_new(),
        g_hash_table_new_full(process_hash, process_equal, g_free, NULL),
        .warnings = g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(GHashTable) by_key = g_hash_table_new(key_hash, key_equal);
    g_autoptr(GHashTable) units = g_hash_table_new(NULL, NULL);
    Reader reader = {request, activity, .by_key = by_key, .units = units};
    catalog_init(&reader.catalog);
    bool is_read = true;
    for (Selector s = 0; is_read && s < N_SELECTORS; s++)
        if (request->query->selection.patterns[s])
            is_read = (reader.filters[s] =
                           filter_new(s, request->query->selection.patterns[s], error)) != NULL;
    is_read = is_read && walk(&reader, SAMPLES_OF_CPUS, error) &&
              (!request->with_waits || walk(&reader, SAMPLES_OF_WAITS, error));
    for (Selector s = 0; s < N_SELECTORS; s++)
        filter_free(reader.filters[s]);
    catalog_clear(&reader.catalog);
    return is_read ? g_steal_pointer(&activity) : NULL;
}

Activity *activity_read(const ActivityRequest *request, GError **error) {
    Activity *activity;
    for (Retry retry = {0}; !(activity = attempt(request, &retry.failure));)
        if (!retry_if_changed(&retry, error))
            return NULL;
    return activity;
}

void activity_free(Activity *activity) {
    if (!activity)
        return;
    for (guint i = 0; i < activity->series->len; i++) {
        g_autofree Series *series = activity->series->pdata[i];
        for (uint32_t page = 0; page <= activity->n_steps / PAGE_STEPS; page++)
            g_free(series->pages[page]);
        g_free(series->pages);
        g_array_unref(series->images);
    }
    for (guint i = 0; i < activity->hosts->len; i++) {
        g_autofree HostActivity *host = activity->hosts->pdata[i];
        g_free(host->cpu_seconds);
        g_free(host->wait_seconds);
        g_free(host->cpu_missed);
        g_free(host->wait_missed);
    }
    g_ptr_array_unref(activity->series);
    g_ptr_array_unref(activity->hosts);
    g_hash_table_unref(activity->processes);
    g_ptr_array_unref(activity->warnings);
    g_free(activity);
}
