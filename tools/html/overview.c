#include "tools/html/overview.h"

#include "lib/select/subset.h"
#include "tools/html/page.h"
#include "tools/html/steps.h"

#define MOST_WHOLE_SAMPLES 50000
#define SUBSET_SAMPLES 25000        /* gives any share to within a point */
#define LEAST_OVERVIEW_SAMPLES 4000 /* and that, to within two */

static Profile *read_totals(Reading *reading, GError **error) {
    Query whole = reading->query;
    reading->query.stacks = FRAMES_NONE;
    reading->query.keys = (Keys){0};
    for (size_t k = 0; k < whole.keys.n; k++)
        if (whole.keys.at[k] != KEY_PROCESS)
            keys_add(&reading->query.keys, whole.keys.at[k]);
    reading->query.owners_only = true;
    bool is_read = reading_run(reading, error);
    reading->query.owners_only = false;
    reading->query.keys = whole.keys;
    reading->query.stacks = whole.stacks;
    return is_read ? g_steal_pointer(&reading->profile) : NULL;
}

/* NULL if every event is to be read whole. */
static SubsetWeight *choose_weights(const Profile *totals) {
    guint n_events = totals->events->len;
    g_autofree SubsetWeight *weights = g_new0(SubsetWeight, n_events + 1);
    bool leaves_some_out = false;
    for (guint e = 0; e < n_events; e++) {
        const Event *event = profile_event(totals, e);
        uint64_t weight = event->selected.samples / (SUBSET_SAMPLES / n_events);
        weights[e] = (SubsetWeight){event->name, MAX(weight, 1)};
        leaves_some_out |= weight > 1;
    }
    return leaves_some_out ? g_steal_pointer(&weights) : NULL;
}

/* A selection of few samples has too few in the small layer of thinned history. */
static bool overview_suffices(const Profile *totals) {
    double share = (double)totals->selected / (double)MAX(totals->coverage.samples, 1);
    double minutes = coverage_seconds(&totals->coverage) / 60 * totals->hosts->len;
    return share * minutes * OVERVIEW_PER_MINUTE >= LEAST_OVERVIEW_SAMPLES;
}

json_object *html_overview_new(Reading *reading, GError **error) {
    Query *query = &reading->query;
    reading_hide_idle(reading);
    HtmlSurvey survey = html_survey(&query->selection);
    html_prepare_steps(query, survey.step_ns);
    g_autoptr(Profile) totals = NULL;
    /* What a function's name matches depends on all the names that have samples. */
    bool is_whole = survey.kept <= MOST_WHOLE_SAMPLES || reading->patterns[SELECT_FUNCTION] ||
                    reading->patterns[SELECT_SYMBOL];
    if (!is_whole && !(totals = read_totals(reading, error)))
        return NULL;
    g_autofree SubsetWeight *weights = totals ? choose_weights(totals) : NULL;
    query->selection.subset = weights;
    query->selection.overview = weights && overview_suffices(totals);
    bool is_read = reading_run(reading, error);
    query->selection.subset = NULL;
    query->selection.overview = false;
    return is_read ? html_data_new(query, reading->profile, weights ? totals : NULL) : NULL;
}
