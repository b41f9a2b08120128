#include "lib/query/changes.h"

#include <math.h>

#include "lib/base/units.h"

static double log_likelihood_term(double observed, double expected) {
    return observed > 0 ? observed * log(observed / expected) : 0;
}

/* A G-test of the two-by-two table. Moving each cell half a sample toward what is expected keeps it
 * from overstating what a few samples show. */
double change_p_value(const uint64_t part[N_SIDES], const uint64_t whole[N_SIDES]) {
    double all = (double)whole[SIDE_BASE] + (double)whole[SIDE_NEW];
    double share = all > 0 ? ((double)part[SIDE_BASE] + (double)part[SIDE_NEW]) / all : 0;
    double g = 0;
    for (Side side = 0; side < N_SIDES; side++) {
        double n = (double)whole[side], expected = share * n;
        double excess = (double)part[side] - expected;
        if (fabs(excess) <= 0.5)
            return 1;
        double observed = expected + excess - copysign(0.5, excess);
        g += 2 * (log_likelihood_term(observed, expected) +
                  log_likelihood_term(n - observed, n - expected));
    }
    return erfc(sqrt(MAX(g, 0) / 2));
}

char *pairing_image_name(const char *path) {
    if (!path)
        return NULL;
    const char *name = *path == '/' ? path_base(path) : path, *suffix = strstr(name, ".so.");
    return g_strndup(name, suffix ? (size_t)(suffix - name) + strlen(".so") : strlen(name));
}

char *pairing_symbol_name(const char *name) {
    static const char *const clones[] = {" [clone ", ".isra.",     ".constprop.",
                                         ".part.",   ".lto_priv.", ".llvm."};
    if (!name)
        return NULL;
    size_t length = strlen(name) - (g_str_has_suffix(name, ".cold") ? strlen(".cold") : 0);
    for (size_t i = 0; i < G_N_ELEMENTS(clones); i++) {
        const char *found = strstr(name, clones[i]);
        if (found && (i == 0 || g_ascii_isdigit(found[strlen(clones[i])])))
            length = MIN(length, (size_t)(found - name));
    }
    return g_strndup(name, length);
}

static void change_clear(void *change) {
    g_free(((Change *)change)->image);
    g_free(((Change *)change)->symbol);
}

static void comparison_clear(void *comparison) {
    g_array_unref(((Comparison *)comparison)->changes);
}

static int compare_names(const void *a, const void *b) {
    const Change *x = a, *y = b;
    return g_strcmp0(x->image, y->image) ?: g_strcmp0(x->symbol, y->symbol);
}

static int rank_of(const Change *change) {
    return !change->significant ? 2 : change_points(change) < 0;
}

static int compare_importance(const void *a, const void *b) {
    return ORDER(rank_of(a), rank_of(b))                               ?:
           ORDER(fabs(change_points(b)), fabs(change_points(a))) ?: compare_names(a, b);
}

static int compare_p_values(const void *a, const void *b) {
    return ORDER(((const Change *)a)->p_value, ((const Change *)b)->p_value);
}

/* NULL unless the profile has exactly one. */
static const Image *only_image(const Profile *profile) {
    g_autoptr(GPtrArray) images = profile_sampled_images(profile);
    return images->len == 1 ? images->pdata[0] : NULL;
}

/* Where each side is one image, those two are the pair, whatever they are called. */
static void gather(Comparison *comparison, const Profile *const profiles[N_SIDES]) {
    const Image *paired = only_image(profiles[SIDE_BASE]) ? only_image(profiles[SIDE_NEW]) : NULL;
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(Change));
    for (Side side = 0; side < N_SIDES; side++) {
        for (guint i = 0; i < profiles[side]->rows->len; i++) {
            const Row *row = profiles[side]->rows->pdata[i];
            Change change = {0};
            change.amounts[side] = row->amounts[comparison->event_index[side]];
            if (change.amounts[side].samples == 0)
                continue;
            change.image = pairing_image_name((paired ?: row->place.image)->path);
            change.symbol = pairing_symbol_name(function_name(row->place.function));
            g_array_append_val(all, change);
        }
    }
    g_array_sort(all, compare_names);
    GArray *changes = comparison->changes;
    for (guint i = 0; i < all->len; i++) {
        Change *change = &g_array_index(all, Change, i);
        Change *last = changes->len ? &g_array_index(changes, Change, changes->len - 1) : NULL;
        if (!last || compare_names(last, change) != 0) {
            g_array_append_vals(changes, change, 1);
            continue;
        }
        for (Side side = 0; side < N_SIDES; side++)
            amount_add(&last->amounts[side], change->amounts[side]);
        change_clear(change);
    }
}

/* Shares are weighted by period, so the test takes the samples that such a share would have. Holm's
 * method then allows for the number of functions. */
static void judge(Comparison *comparison) {
    GArray *changes = comparison->changes;
    for (guint i = 0; i < changes->len; i++) {
        Change *change = &g_array_index(changes, Change, i);
        uint64_t part[N_SIDES], whole[N_SIDES];
        for (Side side = 0; side < N_SIDES; side++) {
            whole[side] = comparison->selected[side].samples;
            change->percent[side] =
                percent_of(change->amounts[side].count, comparison->selected[side].count);
            part[side] = (uint64_t)(change->percent[side] / 100 * (double)whole[side] + 0.5);
        }
        change->p_value = change_p_value(part, whole);
    }
    g_array_sort(changes, compare_p_values);
    for (guint i = 0; i < changes->len; i++) {
        Change *change = &g_array_index(changes, Change, i);
        if (change->p_value > CHANGE_FALSE_ALARM_RATE / (changes->len - i))
            break;
        change->significant = true;
    }
    g_array_sort(changes, compare_importance);
}

static double sampled_seconds(const Profile *profile) {
    const Coverage *coverage = &profile->coverage;
    uint64_t ns = span_ns(coverage->span);
    for (guint i = 0; profile->hosts->len == 1 && i < coverage->gaps->len; i++)
        ns -= MIN(span_ns(g_array_index(coverage->gaps, Gap, i).span), ns);
    return (double)ns / NS_PER_SECOND;
}

/* Where cycles are all that was sampled of a whole machine, its samples share its busy time. */
static double cpu_ns_per_count(const Profile *profile, const Event *event, bool all_events) {
    const Coverage *coverage = &profile->coverage;
    if (event_counts_time(event->name))
        return 1;
    if (!g_str_equal(event->name, "cycles") || !all_events || profile->events->len > 1 ||
        (coverage->flags & SLICE_COMMAND))
        return 0;
    double samples = (double)(coverage->samples + coverage->lost + coverage->throttled);
    return (double)coverage->busy_ns / samples / (double)MAX(event_mean_period(event), 1);
}

static bool find_event(const Profile *profile, const char *name, uint32_t *index) {
    for (*index = 0; *index < profile->events->len; ++*index)
        if (g_str_equal(profile_event(profile, *index)->name, name))
            return profile_event(profile, *index)->selected.samples > 0;
    return false;
}

GArray *changes_compare(const Profile *const profiles[N_SIDES], bool all_events) {
    GArray *comparisons = g_array_new(FALSE, FALSE, sizeof(Comparison));
    g_array_set_clear_func(comparisons, comparison_clear);
    for (guint e = 0; e < profiles[SIDE_NEW]->events->len; e++) {
        Comparison comparison = {.event = profile_event(profiles[SIDE_NEW], e)->name};
        if (!find_event(profiles[SIDE_BASE], comparison.event,
                        &comparison.event_index[SIDE_BASE]) ||
            !find_event(profiles[SIDE_NEW], comparison.event, &comparison.event_index[SIDE_NEW]))
            continue;
        for (Side side = 0; side < N_SIDES; side++) {
            const Event *event = profile_event(profiles[side], comparison.event_index[side]);
            comparison.selected[side] = event->selected;
            comparison.seconds[side] = sampled_seconds(profiles[side]);
            comparison.cpu_ns_per_count[side] = cpu_ns_per_count(profiles[side], event, all_events);
        }
        comparison.changes = g_array_new(FALSE, FALSE, sizeof(Change));
        g_array_set_clear_func(comparison.changes, change_clear);
        gather(&comparison, profiles);
        judge(&comparison);
        g_array_append_val(comparisons, comparison);
    }
    return comparisons;
}

double comparison_rate(const Comparison *comparison, Side side, Amount amount) {
    return comparison->seconds[side] > 0 ? (double)amount.count / comparison->seconds[side] : NAN;
}

double comparison_cpu(const Comparison *comparison, Side side, Amount amount) {
    if (comparison->cpu_ns_per_count[SIDE_BASE] == 0 || comparison->cpu_ns_per_count[SIDE_NEW] == 0)
        return NAN;
    return comparison_rate(comparison, side, amount) * comparison->cpu_ns_per_count[side] /
           NS_PER_SECOND;
}
