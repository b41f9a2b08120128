#include "lib/views/wait_times.h"

#include <math.h>

/* Where cycles are all that was sampled of a whole machine, its samples share its busy time. */
double cpu_ns_per_count(const Profile *profile, const Event *event, bool all_events) {
    const Coverage *coverage = &profile->coverage;
    if (event_counts_time(event->name))
        return 1;
    if (!g_str_equal(event->name, "cycles") || !all_events || profile->events->len > 1 ||
        (coverage->flags & SLICE_COMMAND))
        return 0;
    double samples = (double)(coverage->samples + coverage->lost + coverage->throttled);
    return (double)coverage->busy_ns / samples / (double)MAX(event_mean_period(event), 1);
}

double waits_mean_threads(const Profile *profile, const Origin *origin, uint64_t ns) {
    double seconds = origin && profile->step_ns
                         ? coverage_step_seconds(&profile->coverage, origin->time_ns)
                         : coverage_seconds(&profile->coverage);
    return seconds > 0 ? (double)ns / NS_PER_SECOND / seconds : NAN;
}

static bool selects_code(const Selection *selection) {
    const char *const *const *patterns = selection->patterns;
    return patterns[SELECT_IMAGE] || patterns[SELECT_IMAGE_ID] || patterns[SELECT_EXCLUDE_IMAGE] ||
           patterns[SELECT_SYMBOL] || patterns[SELECT_FUNCTION];
}

bool waits_have_running_time(const Query *query) {
    static const Key others[] = {KEY_IMAGE, KEY_SYMBOL, KEY_FUNCTION, KEY_LINE,       KEY_ADDRESS,
                                 KEY_LOOP,  KEY_STATE,  KEY_CPU,      KEY_EACH_SYMBOL};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        if (keys_have(&query->keys, others[i]))
            return false;
    return query_is_of_waits(query) && !query->stacks && !selects_code(&query->selection) &&
           !query->selection.patterns[SELECT_STATE];
}

/* The same threads, in the same range. */
static Query query_like(const Query *query, SampleKind samples, uint64_t step_ns) {
    Query like = {.selection = query->selection,
                  .step_ns = step_ns,
                  .step_is_exact = true,
                  .whole_commands = query->whole_commands,
                  .names = query->names};
    like.selection.samples = samples;
    like.selection.patterns[SELECT_EVENT] = NULL;
    return like;
}

struct RunningTimes {
    Profile *profile;
    GHashTable *by_row; /* a row of waits -> nanoseconds */
    uint64_t total_ns;
};

static void pair_rows(RunningTimes *times, Profile *waits, const Keys *keys, guint event,
                      double ns_per_count) {
    g_autoptr(GPtrArray) ran = rows_sorted(times->profile->rows, keys);
    g_autoptr(GPtrArray) waited = rows_sorted(waits->rows, keys);
    for (guint r = 0, w = 0; r < ran->len; r++) {
        const Row *running = ran->pdata[r];
        uint64_t ns = (uint64_t)((double)running->amounts[event].count * ns_per_count);
        if (ns == 0)
            continue;
        while (w < waited->len && row_compare(waited->pdata[w], running, keys) < 0)
            w++;
        Row *row = w < waited->len ? waited->pdata[w] : NULL;
        if (!row || row_compare(row, running, keys) != 0) {
            row = g_malloc0(sizeof(Row) + waits->events->len * sizeof(Amount));
            row->origin = running->origin;
            g_ptr_array_add(waits->rows, row);
        }
        g_hash_table_insert(times->by_row, row, GSIZE_TO_POINTER(ns));
        times->total_ns += ns;
    }
}

RunningTimes *running_times_new(const Query *query, Profile *profile) {
    Query running = query_like(query, SAMPLES_BESIDE_WAITS, profile->step_ns);
    running.keys = query->keys;
    g_autoptr(RunningTimes) times = g_new(RunningTimes, 1);
    *times = (RunningTimes){query_run(&running, NULL), g_hash_table_new(NULL, NULL), 0};
    for (guint e = 0; times->profile && e < times->profile->events->len; e++) {
        double ns = cpu_ns_per_count(times->profile, profile_event(times->profile, e), true);
        if (ns > 0 && !times->profile->limits) {
            pair_rows(times, profile, &query->keys, e, ns);
            return g_steal_pointer(&times);
        }
    }
    return NULL;
}

void running_times_free(RunningTimes *times) {
    if (!times)
        return;
    profile_free(times->profile);
    g_hash_table_unref(times->by_row);
    g_free(times);
}

uint64_t running_times_of(const RunningTimes *times, const Row *row) {
    return GPOINTER_TO_SIZE(g_hash_table_lookup(times->by_row, row));
}

uint64_t running_times_total(const RunningTimes *times) {
    return times->total_ns;
}

Profile *waits_query_blocked(const Query *query, uint64_t step_ns) {
    const char *states[N_WAIT_STATES] = {NULL};
    size_t n = 0;
    for (WaitState state = WAIT_RUNNABLE; state < N_WAIT_STATES; state++)
        if (wait_state_is_blocked(state))
            states[n++] = wait_state_name(state);
    Query blocked = query_like(query, SAMPLES_OF_WAITS, step_ns);
    blocked.selection.patterns[SELECT_STATE] = states;
    blocked.lists_slices = step_ns > 0;
    if (step_ns)
        keys_add(&blocked.keys, KEY_TIME);
    g_autoptr(Profile) profile = query_run(&blocked, NULL);
    return profile && profile->events->len ? g_steal_pointer(&profile) : NULL;
}

static int compare_doubles(const void *a, const void *b) {
    return ORDER(*(const double *)a, *(const double *)b);
}

bool waits_measure_length(const Query *query, Key by, Profile *profile, GError **error) {
    if (profile->events->len == 0)
        return true;
    Query own = {query->selection, KEYS(by), query->waits, .names = query->names};
    own.waits.gives_variance = true;
    g_autoptr(Profile) variances = query_run(&own, error);
    if (!variances)
        return false;
    g_autoptr(GArray) lengths = g_array_new(FALSE, FALSE, sizeof(double));
    for (guint i = 0; i < variances->rows->len; i++) {
        Amount amount = ((const Row *)variances->rows->pdata[i])->amounts[0];
        double ns = (double)amount.samples * (double)event_mean_period(profile_event(profile, 0));
        double length_ns = (double)amount.count * NS_PER_MS * NS_PER_MS / fmax(ns, 1);
        g_array_append_val(lengths, length_ns);
    }
    g_array_sort(lengths, compare_doubles);
    profile->waits.length_ns = lengths->len ? g_array_index(lengths, double, lengths->len / 2) : 0;
    return true;
}
