#include "tools/html/overview.h"

#include "lib/base/parallel.h"
#include "lib/select/subset.h"
#include "tools/html/page.h"
#include "tools/html/steps.h"

#define MOST_WHOLE_SAMPLES 50000
#define SUBSET_SAMPLES 25000        /* gives any share to within a point */
#define LEAST_OVERVIEW_SAMPLES 4000 /* and that, to within two */
#define LEAST_DIGESTED_NS (20 * NS_PER_MINUTE)

typedef struct {
    Reading *reading;
    Reading totals; /* the same selection */
    HtmlSurvey survey;
    GError *failures[2];
} Overview;

static void overview_clear(Overview *overview) {
    reading_clear(&overview->totals);
    for (size_t i = 0; i < G_N_ELEMENTS(overview->failures); i++)
        g_clear_error(&overview->failures[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Overview, overview_clear)

static void prepare_totals(Reading *totals, const Reading *reading) {
    totals->query = reading->query;
    totals->query.stacks = FRAMES_NONE;
    totals->query.owners_only = true;
    totals->query.keys = (Keys){0};
    for (size_t k = 0; k < reading->query.keys.n; k++)
        if (reading->query.keys.at[k] != KEY_PROCESS)
            keys_add(&totals->query.keys, reading->query.keys.at[k]);
    totals->stores = g_strdupv(reading->stores);
    totals->debug_dirs = g_strdupv(reading->debug_dirs);
}

/* `weights` has room for the events. A selection of few samples has too few in the small layer of
 * thinned history. */
static void choose_subset(const Overview *overview, const Event *events, size_t n_events,
                          SubsetWeight *weights) {
    Selection *selection = &overview->reading->query.selection;
    double share = 0;
    for (size_t e = 0; e < n_events; e++) {
        uint64_t samples = events[e].selected.samples;
        weights[e] = (SubsetWeight){events[e].name, MAX(samples / (SUBSET_SAMPLES / n_events), 1)};
        share += (double)samples / (double)MAX(overview->survey.samples, 1);
        if (weights[e].weight > 1)
            selection->subset = weights;
    }
    double minutes = (double)overview->survey.sampled_ns / NS_PER_MINUTE;
    selection->overview =
        selection->subset && share * minutes * OVERVIEW_PER_MINUTE >= LEAST_OVERVIEW_SAMPLES;
}

static bool selects_whole_hosts(const Reading *reading) {
    for (Selector selector = 0; selector < N_SELECTORS; selector++)
        if (selector != SELECT_HOST && reading->patterns[selector])
            return false;
    return !query_is_of_waits(&reading->query);
}

/* A digest has few samples, which are enough only for all that ran in a long time. */
static bool digests_suffice(const Reading *reading) {
    Span extent;
    return selects_whole_hosts(reading) && !reading->query.whole_commands &&
           html_measure_extent(&reading->query.selection, &extent, NULL) &&
           span_ns(extent) >= LEAST_DIGESTED_NS;
}

static void read_one(size_t job, void *data) {
    Overview *overview = data;
    Reading *reading = job == 0 ? overview->reading : &overview->totals;
    reading->profile = query_run(&reading->query, &overview->failures[job]);
}

static bool read_side_by_side(Overview *overview, GError **error) {
    SubsetWeight weights[2] = {0};
    Event event = {.name = overview->survey.event, .selected.samples = overview->survey.samples};
    choose_subset(overview, &event, 1, weights);
    parallel_run((ParallelJobs){.prepare = read_one, .data = overview}, 2);
    overview->reading->query.selection.subset = NULL;
    const GError *failure = overview->failures[0] ?: overview->failures[1];
    if (failure)
        g_propagate_error(error, g_error_copy(failure));
    return !failure;
}

static bool read_in_turn(Overview *overview, GError **error) {
    if (!reading_run(&overview->totals, error))
        return false;
    Query *query = &overview->reading->query;
    const GArray *events = overview->totals.profile->events;
    g_autofree SubsetWeight *weights = g_new0(SubsetWeight, events->len + 1);
    query->waits = overview->totals.query.waits;
    choose_subset(overview, (const Event *)events->data, events->len, weights);
    bool is_read = reading_run(overview->reading, error);
    query->selection.subset = NULL;
    return is_read;
}

/* The totals have layers of their own, which may be damaged. */
static void add_warnings(Profile *profile, const Profile *totals) {
    for (guint i = 0; i < totals->warnings->len; i++)
        if (!g_ptr_array_find_with_equal_func(profile->warnings, totals->warnings->pdata[i],
                                              g_str_equal, NULL))
            g_ptr_array_add(profile->warnings, g_strdup(totals->warnings->pdata[i]));
}

json_object *html_overview_new(Reading *reading, GError **error) {
    Query *query = &reading->query;
    reading_hide_idle(reading);
    query->selection.prefers_digests = digests_suffice(reading);
    g_auto(Overview) overview = {
        .reading = reading, .totals = READING_INIT, .survey = html_survey(&query->selection)};
    html_prepare_steps(query, overview.survey.step_ns);
    /* What a function's name matches depends on all the names that have samples. */
    if (overview.survey.kept <= MOST_WHOLE_SAMPLES || reading->patterns[SELECT_FUNCTION] ||
        reading->patterns[SELECT_SYMBOL])
        return reading_run(reading, error) ? html_data_new(query, reading->profile, NULL) : NULL;

    prepare_totals(&overview.totals, reading);
    bool survey_gives_weight = selects_whole_hosts(reading) && !overview.survey.has_several_events;
    bool is_read = (survey_gives_weight ? read_side_by_side : read_in_turn)(&overview, error);
    query->selection.overview = false;
    if (!is_read)
        return NULL;
    add_warnings(reading->profile, overview.totals.profile);
    return html_data_new(query, reading->profile, overview.totals.profile);
}
