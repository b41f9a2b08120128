#include "tools/diff/waits.h"

#include "lib/views/function_pairs.h"
#include "tools/report/report.h"

/* Few samples may leave even such a fall within noise. */
#define LARGE_FALL_PERCENT 25

void diff_hide_idle(Reading sides[N_SIDES]) {
    Query *base = &sides[SIDE_BASE].query, *new = &sides[SIDE_NEW].query;
    if (sides[SIDE_NEW].shows_idle || base->selection.saved || new->selection.saved ||
        !g_strv_equal((const char *const *)sides[SIDE_BASE].stores,
                      (const char *const *)sides[SIDE_NEW].stores))
        return;
    TimeRange before = base->selection.range, after = new->selection.range;
    base->waits = new->waits =
        (WaitOptions){IDLE_HIDDEN_THROUGHOUT, .idle_range = {MIN(before.since_ns, after.since_ns),
                                                             MAX(before.until_ns, after.until_ns)}};
}

bool diff_read_waits(Reading *reading, GError **error) {
    gboolean allow_empty = reading->allow_empty;
    reading->allow_empty = TRUE;
    reading->shows_idle_count = true;
    bool is_read = reading_run(reading, error);
    reading->allow_empty = allow_empty;
    return is_read && (allow_empty || reading->profile->events->len > 0 ||
                       FAIL(error, ERROR_NOT_FOUND, "%s", reading->profile->why_empty));
}

void variances_clear(Variances *variances) {
    for (Side side = 0; side < N_SIDES; side++)
        profile_free(variances->of[side]);
}

bool diff_read_variances(Reading sides[N_SIDES], Variances *variances, GError **error) {
    for (Side side = 0; side < N_SIDES; side++) {
        Query query = reading_begin_progress(&sides[side]);
        query.waits.gives_variance = true;
        variances->of[side] = query_run(&query, error);
        reading_end_progress(&sides[side]);
        if (!variances->of[side])
            return false;
    }
    function_pairs_label(variances->of[SIDE_BASE], variances->of[SIDE_NEW]);
    return true;
}

void diff_point_to_waits(const Diff *diff) {
    const Comparison *first = (const void *)diff->comparisons->data;
    if (diff->comparisons->len == 0 || first->is_of_waits ||
        first->whole.rise >= (first->whole.significant ? 0 : -LARGE_FALL_PERCENT))
        return;
    double threads[N_SIDES];
    for (Side side = 0; side < N_SIDES; side++) {
        g_autoptr(Profile) blocked = waits_query_blocked(diff->queries[side], 0);
        if (!blocked)
            return;
        threads[side] =
            waits_mean_threads(blocked, NULL, profile_event(blocked, 0)->selected.count);
    }
    if (report_waiting_rose(threads[SIDE_BASE], threads[SIDE_NEW]))
        cli_notice(
            "CPU time fell, while the threads that waited for a lock, the disk or a CPU rose "
            "from %.1f to %.1f; add --waits --inclusive to see where",
            threads[SIDE_BASE], threads[SIDE_NEW]);
}
