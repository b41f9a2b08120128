#include "lib/views/changes.h"

#include <math.h>

#include "lib/base/units.h"
#include "lib/views/change_rows.h"
#include "lib/views/wait_times.h"

static double log_likelihood_term(double observed, double expected) {
    return observed > 0 ? observed * log(observed / expected) : 0;
}

/* What `part` of `n` adds to a G-test, where `share` of them was expected. Moving it half a sample
 * toward that keeps the test from overstating what a few samples show. */
static double g_statistic(double part, double n, double share) {
    double expected = share * n, excess = part - expected;
    if (!(fabs(excess) > 0.5))
        return 0;
    double observed = part - copysign(0.5, excess);
    return 2 * (log_likelihood_term(observed, expected) +
                log_likelihood_term(n - observed, n - expected));
}

static double p_value_of(double g) {
    return erfc(sqrt(MAX(g, 0) / 2));
}

double share_p_value(const double part[N_SIDES], const double whole[N_SIDES]) {
    double share = (part[SIDE_BASE] + part[SIDE_NEW]) / (whole[SIDE_BASE] + whole[SIDE_NEW]);
    return p_value_of(g_statistic(part[SIDE_BASE], whole[SIDE_BASE], share) +
                      g_statistic(part[SIDE_NEW], whole[SIDE_NEW], share));
}

/* At one rate, each sample falls to a side in proportion to that side's time. */
double rate_p_value(const double samples[N_SIDES], const double times[N_SIDES]) {
    return p_value_of(g_statistic(samples[SIDE_NEW], samples[SIDE_BASE] + samples[SIDE_NEW],
                                  times[SIDE_NEW] / (times[SIDE_BASE] + times[SIDE_NEW])));
}

char *pairing_image_name(const char *path) {
    if (!path)
        return NULL;
    const char *name = *path == '/' ? path_base(path) : path, *suffix = strstr(name, ".so.");
    return g_strndup(name, suffix ? (size_t)(suffix - name) + strlen(".so") : strlen(name));
}

static void note_builds(GHashTable *builds, const Profile *profile) {
    for (guint i = 0; profile && i < profile->catalog.images->len; i++) {
        Image *image = profile->catalog.images->pdata[i];
        if (!image->samples && !image->in_stacks)
            continue;
        char *name = pairing_image_name(image->path ?: "");
        void *known;
        bool differs = g_hash_table_lookup_extended(builds, name, NULL, &known) &&
                       (!known || !image_id_equal(known, &image->id));
        g_hash_table_insert(builds, name, differs ? NULL : &image->id);
    }
}

void pairing_drop_addresses(const Profile *const *profiles, size_t n,
                            const Image *const renamed[N_SIDES]) {
    /* From an image's name to the id of its one build, or to NULL if there are several. */
    g_autoptr(GHashTable) builds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t p = 0; p < n; p++)
        note_builds(builds, profiles[p]);
    bool is_renamed = renamed && renamed[SIDE_BASE] && renamed[SIDE_NEW] &&
                      !image_id_equal(&renamed[SIDE_BASE]->id, &renamed[SIDE_NEW]->id);
    for (Side side = 0; is_renamed && side < N_SIDES; side++)
        g_hash_table_insert(builds, pairing_image_name(renamed[side]->path ?: ""), NULL);
    for (size_t p = 0; p < n; p++)
        for (guint i = 0; profiles[p] && i < profiles[p]->address_functions->len; i++) {
            Function *function = profiles[p]->address_functions->pdata[i];
            g_autofree char *name = pairing_image_name(function->image->path ?: "");
            function->is_unpaired = !g_hash_table_lookup(builds, name);
        }
}

char *pairing_function_name(Function *function) {
    if (function && function->is_address)
        return function->is_unpaired ? NULL : g_strdup(function_label(function));
    return function && function->language ? g_strdup(function_label(function))
                                          : symbol_without_clone(function_name(function));
}

static void comparison_clear(void *comparison) {
    g_array_unref(((Comparison *)comparison)->changes);
}

static int rank_of(const Change *change) {
    return !change->significant ? 2 : change->rise < 0;
}

/* Less 1, as unsigned, the 0 of what does not lead comes last. */
static int compare_importance(const void *a, const void *b, void *keys) {
    const Change *x = a, *y = b;
    return ORDER(rank_of(x), rank_of(y)) ?: ORDER(x->lead - 1, y->lead - 1) ?: ORDER(y->score, x->score) ?: ORDER(x->depth, y->depth) ?: ORDER(fabs(y->rise), fabs(x->rise)) ?: change_compare_names(x, y, keys);
}

static int compare_p_values(const void *a, const void *b) {
    return ORDER(((const Change *)a)->p_value, ((const Change *)b)->p_value);
}

double change_of_cost(const Comparison *comparison, const Change *change) {
    double base =
        (double)comparison->whole.amounts[SIDE_BASE].count / comparison->divisor[SIDE_BASE];
    if (base == 0)
        base = (double)comparison->whole.amounts[SIDE_NEW].count / comparison->divisor[SIDE_NEW];
    return base > 0 ? 100 * (change->cost[SIDE_NEW] - change->cost[SIDE_BASE]) / base : 0;
}

/* The length of those waits that, each seen once, would be as noisy as the change's are. */
static double wait_length_ns(const Comparison *comparison, const Change *change) {
    change = change->variance > 0 ? change : &comparison->whole;
    double ns = (double)change->amounts[SIDE_BASE].count + (double)change->amounts[SIDE_NEW].count;
    return fmax(change->variance * NS_PER_MS * NS_PER_MS / fmax(ns, 1), NS_PER_MS);
}

/* How many of a change's samples on one side are worth one independent sample. Its own weights
 * cannot tell of samples that thinning missed altogether. So what it lacks, beside the other side,
 * is taken to have had the heaviest weight. */
static double dispersion_of(const Comparison *comparison, CompareBy by, const Change *change,
                            Side side) {
    Amount own = change->amounts[side], all = comparison->whole.amounts[side];
    if (comparison->heaviest[side] <= 1 || (change == &comparison->whole && !own.extra_variance))
        return amount_dispersion(own);
    double due = by == COMPARE_COST ? change->cost[!side] * comparison->divisor[side]
                                    : change->percent[!side] / 100 * (double)all.count;
    double lacking =
        fmax(due - (double)own.count, 0) * (double)all.samples / (double)MAX(all.count, 1);
    return 1 + ((double)own.extra_variance + lacking * (comparison->heaviest[side] - 1)) /
                   fmax((double)own.samples + lacking, 1);
}

/* Counts are weighted by period, so the tests take the samples that such a count would have at its
 * side's mean period. A side with a longer period, or a thinned one, is as if it were watched for a
 * shorter time. */
static void measure(const Comparison *comparison, CompareBy by, Change *change) {
    for (Side side = 0; side < N_SIDES; side++) {
        uint64_t count = change->amounts[side].count;
        change->percent[side] = percent_of(count, comparison->whole.amounts[side].count);
        change->cost[side] = (double)count / comparison->divisor[side];
    }
    double part[N_SIDES], whole[N_SIDES], times[N_SIDES];
    for (Side side = 0; side < N_SIDES; side++) {
        Amount all = comparison->whole.amounts[side];
        double period = all.samples && all.count ? (double)all.count / (double)all.samples : 1;
        double unit = comparison->is_of_waits ? wait_length_ns(comparison, change) : period;
        unit += period * (dispersion_of(comparison, by, change, side) - 1);
        whole[side] = (double)all.count / unit;
        part[side] = change->percent[side] / 100 * whole[side];
        times[side] = comparison->divisor[side] / unit;
    }
    change->rise = by == COMPARE_COST ? change_of_cost(comparison, change) : change_points(change);
    change->p_value = by == COMPARE_COST ? rate_p_value(part, times) : share_p_value(part, whole);
}

Change comparison_measure(const Comparison *comparison, const Amount amounts[N_SIDES]) {
    Change change = {.amounts = {amounts[SIDE_BASE], amounts[SIDE_NEW]}};
    measure(comparison, comparison->by, &change);
    return change;
}

/* Holm's method allows for the number of functions. */
static void judge(Comparison *comparison) {
    GArray *changes = comparison->changes;
    measure(comparison, COMPARE_COST, &comparison->whole);
    comparison->whole.significant = comparison->whole.p_value <= CHANGE_FALSE_ALARM_RATE;
    for (guint i = 0; i < changes->len; i++)
        measure(comparison, comparison->by, &g_array_index(changes, Change, i));
    g_array_sort(changes, compare_p_values);
    for (guint i = 0; i < changes->len; i++) {
        Change *change = &g_array_index(changes, Change, i);
        if (change->p_value > CHANGE_FALSE_ALARM_RATE / (changes->len - i))
            break;
        change->significant = true;
    }
    g_array_sort_with_data(changes, compare_importance, &comparison->keys);
}

/* Of the samples that the range should have had. */
static double kept_share(const Coverage *coverage) {
    double kept = (double)MAX(coverage->samples, 1);
    return kept / (kept + (double)coverage->lost + (double)coverage->throttled);
}

static bool find_event(const Profile *profile, const char *name, uint32_t *index) {
    for (*index = 0; *index < profile->events->len; ++*index)
        if (g_str_equal(profile_event(profile, *index)->name, name))
            return profile_event(profile, *index)->selected.samples > 0 ||
                   (profile->coverage.flags & SLICE_WAITS);
    return false;
}

GArray *changes_compare(const Sides *sides) {
    const Profile *const *profiles = sides->profiles;
    bool per_run =
        profiles[SIDE_BASE]->coverage.flags & profiles[SIDE_NEW]->coverage.flags & SLICE_COMMAND;
    GArray *comparisons = g_array_new(FALSE, FALSE, sizeof(Comparison));
    g_array_set_clear_func(comparisons, comparison_clear);
    for (guint e = 0; e < profiles[SIDE_NEW]->events->len; e++) {
        Comparison comparison = {.event = profile_event(profiles[SIDE_NEW], e)->name,
                                 .by = sides->by,
                                 .keys = sides->keys.n ? sides->keys
                                                       : (Keys)KEYS(KEY_IMAGE, KEY_SYMBOL),
                                 .is_inclusive = sides->is_inclusive,
                                 .is_of_waits = profiles[SIDE_NEW]->coverage.flags & SLICE_WAITS,
                                 .per_run = per_run};
        if (!find_event(profiles[SIDE_BASE], comparison.event,
                        &comparison.event_index[SIDE_BASE]) ||
            !find_event(profiles[SIDE_NEW], comparison.event, &comparison.event_index[SIDE_NEW]))
            continue;
        for (Side side = 0; side < N_SIDES; side++) {
            const Event *event = profile_event(profiles[side], comparison.event_index[side]);
            const Coverage *coverage = &profiles[side]->coverage;
            comparison.whole.amounts[side] = event->selected;
            comparison.heaviest[side] = event->heaviest;
            comparison.seconds[side] = MAX(sides->seconds[side], 1e-9) * kept_share(coverage);
            comparison.divisor[side] =
                per_run ? g_hash_table_size(coverage->runs) * kept_share(coverage)
                        : comparison.seconds[side];
            comparison.cpu_ns_per_count[side] =
                cpu_ns_per_count(profiles[side], event, sides->all_events);
        }
        comparison.changes = g_array_new(FALSE, FALSE, sizeof(Change));
        g_array_set_clear_func(comparison.changes, change_clear);
        change_rows_gather(&comparison, sides);
        judge(&comparison);
        g_array_append_val(comparisons, comparison);
    }
    return comparisons;
}

double comparison_rate(const Comparison *comparison, Side side, Amount amount) {
    return (double)amount.count / comparison->seconds[side];
}

double comparison_cpu(const Comparison *comparison, Side side, Amount amount) {
    if (comparison->cpu_ns_per_count[SIDE_BASE] == 0 || comparison->cpu_ns_per_count[SIDE_NEW] == 0)
        return NAN;
    return comparison_rate(comparison, side, amount) * comparison->cpu_ns_per_count[side] /
           NS_PER_SECOND;
}
