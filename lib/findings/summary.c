#include "lib/findings/summary.h"

#include <math.h>

#include "lib/base/hash.h"
#include "lib/findings/inquiry.h"
#include "lib/query/steps.h"
#include "lib/select/extent.h"

#define MOST_STEPS 1500
#define LEAD_IN_NS NS_PER_HOUR /* is read before the range, as the level that it starts from */
#define MOST_LOOKED_UP 50      /* candidates, in earlier days */

const char *finding_kind_name(FindingKind kind) {
    static const char *const names[] = {"spike",       "rise",      "wait-rise",
                                        "new-program", "new-build", "gap"};
    return names[kind];
}

static void inquiry_clear(Inquiry *inquiry) {
    owners_free(inquiry->owners);
    activity_free(inquiry->activity);
    g_array_unref(inquiry->candidates);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Inquiry, inquiry_clear)

static uint64_t choose_step(const Coverage *coverage) {
    static const uint32_t round_seconds[] = {1,   2,   5,   10,   20,   30,  60,
                                             120, 300, 600, 1200, 1800, 3600};
    uint64_t least_ns = span_ns(coverage->span) / MOST_STEPS + 1;
    uint64_t asked_ns = (least_ns + NS_PER_HOUR - 1) / NS_PER_HOUR * NS_PER_HOUR;
    for (size_t i = G_N_ELEMENTS(round_seconds);
         i-- > 0 && round_seconds[i] * NS_PER_SECOND >= least_ns;)
        asked_ns = round_seconds[i] * NS_PER_SECOND;
    /* Thinned history has totals by the hour, far smaller than those by the minute. */
    if (coverage->flags & SLICE_THINNED && asked_ns > 10 * NS_PER_MINUTE)
        asked_ns = MAX(asked_ns, NS_PER_HOUR);
    if (least_ns <= NS_PER_SECOND / 10)
        asked_ns = NS_PER_SECOND / 10;
    g_autoptr(StepChooser) chooser = step_chooser_new();
    for (guint i = 0; i < coverage->slices->len; i++) {
        Span span = g_array_index(coverage->slices, Gap, i).span;
        step_chooser_add(chooser, &(Slice){.start_ns = span.from_ns, .duration_ns = span_ns(span)},
                         FOLDING_NONE);
    }
    return step_chooser_pick(
        chooser,
        MAX(asked_ns, coverage->flags & (SLICE_FOLDED | SLICE_THINNED) ? NS_PER_MINUTE : 0));
}

/* NULL if some event tells CPU time. */
static const char *choose_event(const Profile *profile) {
    for (guint i = 0; i < profile->events->len; i++) {
        const char *name = profile_event(profile, i)->name;
        if (event_counts_time(name) ||
            (g_str_equal(name, "cycles") && !(profile->coverage.flags & SLICE_COMMAND)))
            return NULL;
    }
    return profile_event(profile, 0)->name;
}

static bool read_activity(Inquiry *inquiry, GError **error) {
    Summary *summary = inquiry->summary;
    const Selection *selection = &inquiry->query->selection;
    Span span = summary->profile->coverage.span;
    uint64_t step_ns = choose_step(&summary->profile->coverage);
    int64_t lead_ns = (int64_t)(CLAMP(LEAD_IN_NS / step_ns, 16, 360) * step_ns);
    int64_t until_ns = MAX(MIN(selection->range.until_ns, span.to_ns), span.from_ns + 1);
    const char *const *const *patterns = selection->patterns;
    ActivityRequest request = {inquiry->query,
                               summary->strings,
                               {time_floor(span.from_ns, step_ns) - lead_ns, until_ns},
                               step_ns,
                               span.from_ns,
                               summary->event,
                               .with_waits = !patterns[SELECT_CPU] &&
                                             !selection_is_of_machine_code(selection) &&
                                             !patterns[SELECT_EXCLUDE_IMAGE]};
    const Activity *activity = inquiry->activity = activity_read(&request, error);
    if (!activity)
        return false;
    inquiry->first_step = activity_step(activity, span.from_ns);
    inquiry->owners = owners_new(activity, summary->strings);
    summary->has_waits = activity->has_waits;
    for (guint i = 0; i < activity->warnings->len; i++)
        g_ptr_array_add(summary->profile->warnings, g_strdup(activity->warnings->pdata[i]));
    if (activity->is_capped)
        g_ptr_array_add(summary->profile->notices,
                        g_strdup("the range has too many commands to follow each; narrow it, or "
                                 "select a host or a unit"));
    return true;
}

static void measure_steps(const Inquiry *inquiry) {
    const Activity *activity = inquiry->activity;
    Summary *summary = inquiry->summary;
    summary->first_step_ns = activity_time(activity, inquiry->first_step);
    summary->step_ns = activity->step_ns;
    g_array_set_size(summary->cpus, activity->n_steps - inquiry->first_step);
    double *cpus = (void *)summary->cpus->data;
    for (guint i = 0; i < summary->cpus->len; i++)
        cpus[i] = NAN;
    summary->is_too_short = true;
    for (guint h = 0; h < activity->hosts->len; h++) {
        const HostActivity *host = activity->hosts->pdata[h];
        g_autofree Load *loads = g_new0(Load, activity->n_steps);
        for (guint i = 0; i < activity->series->len; i++) {
            const Series *series = activity->series->pdata[i];
            if (series->key.host == host && series->key.state == WAIT_NONE)
                series_add_to(series, loads);
        }
        uint32_t n_watched = 0;
        for (uint32_t step = 0; step < activity->n_steps; step++) {
            n_watched += host->cpu_seconds[step] > 0;
            if (step < inquiry->first_step || host->cpu_seconds[step] <= 0)
                continue;
            double *sum = &cpus[step - inquiry->first_step];
            *sum = (isnan(*sum) ? 0 : *sum) + loads[step].seconds / host->cpu_seconds[step];
        }
        summary->is_too_short &= n_watched < EPISODE_LEAST_STEPS;
    }
}

static int compare_consumers(const void *left, const void *right) {
    const Consumer *a = left, *b = right;
    return ORDER(b->cpus, a->cpus) ?: g_strcmp0(a->name, b->name);
}

/* As for the steps, a range that lost samples or left CPUs unsampled counts as that much shorter.
 */
static double sampled_share(const Coverage *coverage) {
    double missed = (double)coverage->lost + (double)coverage->throttled;
    double share = missed > 0 ? 1 - missed / (missed + (double)coverage->samples) : 1;
    if (coverage->unsampled_ns < coverage->capacity_ns)
        share *= 1 - (double)coverage->unsampled_ns / (double)coverage->capacity_ns;
    return share;
}

static void notice_missed_samples(Profile *profile) {
    double percent = 100 * (1 - sampled_share(&profile->coverage));
    if (percent >= 1)
        g_ptr_array_add(profile->notices,
                        g_strdup_printf("%.0f%% of the samples were lost or never taken, so the "
                                        "figures are estimated from the rest",
                                        percent));
}

static void list_consumers(const Inquiry *inquiry, GArray *consumers, bool by_unit) {
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    const Coverage *coverage = &inquiry->summary->profile->coverage;
    double seconds = coverage_seconds(coverage) * sampled_share(coverage), total = 0;
    for (guint i = 0; seconds > 0 && i < inquiry->activity->series->len; i++) {
        const Series *series = inquiry->activity->series->pdata[i];
        const SeriesKey *key = &series->key;
        if (key->state != WAIT_NONE || series->seconds <= 0)
            continue;
        const char *name = by_unit ? key->container ?: key->unit : key->command;
        if (!g_hash_table_contains(places, name)) {
            g_hash_table_insert(places, (char *)name, GUINT_TO_POINTER(consumers->len));
            g_array_append_vals(consumers, &(Consumer){.name = name}, 1);
        }
        g_array_index(consumers, Consumer, GPOINTER_TO_UINT(g_hash_table_lookup(places, name)))
            .cpus += series->seconds / seconds;
        total += series->seconds / seconds;
    }
    for (guint i = 0; i < consumers->len; i++)
        g_array_index(consumers, Consumer, i).share =
            g_array_index(consumers, Consumer, i).cpus / total;
    g_array_sort(consumers, compare_consumers);
}

/* The runs of a recorded command have no gaps between them, and nothing to be new against. */
static bool find(Inquiry *inquiry, size_t most, GError **error) {
    inquiry_find_changes(inquiry);
    inquiry_join_repeats(inquiry);
    inquiry_rank(inquiry);
    if (!inquiry->is_recorded) {
        if (!inquiry_look_back(inquiry, MOST_LOOKED_UP, error) ||
            !inquiry_find_novelties(inquiry, error))
            return false;
        inquiry_find_gaps(inquiry);
        inquiry_rank(inquiry);
    }
    inquiry_merge(inquiry);
    inquiry_rank(inquiry);
    guint n = (guint)MIN(inquiry->candidates->len, most);
    inquiry->summary->n_left_out = inquiry->candidates->len - n;
    for (guint i = 0; i < n; i++) {
        if (!inquiry_explain(inquiry, inquiry_candidate(inquiry, i), error))
            return false;
        g_array_append_val(inquiry->summary->findings, inquiry_candidate(inquiry, i)->finding);
    }
    return true;
}

static bool settle_range(Selection *selection, Span *stored, GError **error) {
    if (!history_extent(selection, stored, error))
        return false;
    int64_t end_ns = MIN(selection->range.until_ns, stored->to_ns);
    if (selection->range.since_ns == TIME_EARLIEST && !selection->saved &&
        span_ns((Span){stored->from_ns, end_ns}) > NS_PER_DAY)
        selection->range.since_ns = time_floor(end_ns - (int64_t)NS_PER_DAY, NS_PER_MINUTE);
    return true;
}

static bool check_selection(const Selection *selection, GError **error) {
    const char *const *const *patterns = selection->patterns;
    if (selection->samples == SAMPLES_OF_WAITS || patterns[SELECT_STATE])
        return FAIL(error, ERROR_USAGE,
                    "a summary reads both CPU samples and waits; drop --waits and --state");
    if (patterns[SELECT_FUNCTION] || patterns[SELECT_SYMBOL])
        return FAIL(error, ERROR_USAGE,
                    "a summary is of whole programs; to follow one function, use `everprof report "
                    "--by time` with %s",
                    patterns[SELECT_FUNCTION] ? "--function" : "--symbol");
    return true;
}

static Summary *attempt(const Query *given, size_t most_findings, GError **error) {
    g_autoptr(Summary) summary = g_new(Summary, 1);
    *summary = (Summary){.cpus = g_array_new(FALSE, FALSE, sizeof(double)),
                         .units = g_array_new(FALSE, FALSE, sizeof(Consumer)),
                         .commands = g_array_new(FALSE, FALSE, sizeof(Consumer)),
                         .findings = g_array_new(FALSE, FALSE, sizeof(Finding)),
                         .strings = text_set_new()};
    Query query = {
        given->selection,      .lists_slices = true,        .images_only = true,
        .names = given->names, .progress = given->progress, .progress_data = given->progress_data};
    g_auto(Inquiry) inquiry = {&query, summary, SPAN_EMPTY,
                               .candidates = g_array_new(FALSE, FALSE, sizeof(Candidate))};
    if (!settle_range(&query.selection, &inquiry.stored, error) ||
        !(summary->profile = query_run(&query, error)))
        return NULL;
    if (summary->profile->why_empty)
        return g_steal_pointer(&summary);
    summary->event = choose_event(summary->profile);
    inquiry.is_recorded = summary->profile->coverage.flags & SLICE_COMMAND;
    for (Selector s = 0; s < N_SELECTORS; s++)
        inquiry.selects_some |=
            query.selection.patterns[s] && s != SELECT_HOST && s != SELECT_EVENT;
    if (!read_activity(&inquiry, error))
        return NULL;
    measure_steps(&inquiry);
    notice_missed_samples(summary->profile);
    list_consumers(&inquiry, summary->units, true);
    list_consumers(&inquiry, summary->commands, false);
    return find(&inquiry, most_findings, error) ? g_steal_pointer(&summary) : NULL;
}

Summary *summary_new(const Query *query, size_t most_findings, GError **error) {
    if (!check_selection(&query->selection, error))
        return NULL;
    Summary *summary;
    for (Retry retry = {0}; !(summary = attempt(query, most_findings, &retry.failure));)
        if (!retry_if_changed(&retry, error))
            return NULL;
    return summary;
}

void summary_free(Summary *summary) {
    if (!summary)
        return;
    profile_free(summary->profile);
    g_array_unref(summary->cpus);
    g_array_unref(summary->units);
    g_array_unref(summary->commands);
    g_array_unref(summary->findings);
    g_hash_table_unref(summary->strings);
    g_free(summary);
}
