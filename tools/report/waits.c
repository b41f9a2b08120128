/* What a report says about waits, besides its rows. */
#include <math.h>

#include "tools/cli/reading.h"
#include "tools/formats/table.h"
#include "tools/report/report.h"

#define MOST_LISTED 3

static void write_throttled(const Profile *profile, FILE *out) {
    const GArray *cgroups = profile->waits.throttled;
    for (guint i = 0; i < MIN(cgroups->len, MOST_LISTED); i++) {
        const ThrottledCgroup *entry = &g_array_index(cgroups, ThrottledCgroup, i);
        g_autofree char *time = duration_format(entry->ns);
        table_write_fact(out, "Quota", "threads in %s were throttled, and waited %s for that",
                         entry->cgroup ?: UNKNOWN_NAME, time);
    }
    if (cgroups->len > MOST_LISTED)
        table_write_fact(out, "Quota", "and %u more cgroups", cgroups->len - MOST_LISTED);
}

void report_write_waits(const Report *report, FILE *out) {
    const Profile *profile = report->profile;
    uint64_t ns = profile->events->len ? profile_event(profile, 0)->selected.count : 0;
    double waiting = waits_mean_threads(profile, NULL, ns);
    if (report->running)
        table_write_fact(out, "Threads", "%.2f waiting and %.2f running, on average", waiting,
                         waits_mean_threads(profile, NULL, running_times_total(report->running)));
    else if (!isnan(waiting))
        table_write_fact(out, "Threads", "%.2f waiting, on average", waiting);
    g_autofree char *idle = reading_describe_idle(profile);
    if (idle)
        table_write_fact(out, "Idle", "%s", idle);
    write_throttled(profile, out);
}

void report_add_waits_json(json_object *head, const Profile *profile) {
    const WaitFacts *facts = &profile->waits;
    json_object *waits = json_object_new_object();
    json_object_object_add(head, "waits", waits);
    json_add_real(waits, "seconds", coverage_seconds(&profile->coverage));
    json_add_count(waits, "unsampled_ns", facts->unsampled_ns);
    json_add_text(waits, "why_unsampled", facts->why_unsampled);
    json_add_count(waits, "idle_threads_left_out", facts->idle_threads);
    json_object *cgroups = json_add_array(waits, "throttled");
    for (guint i = 0; i < facts->throttled->len; i++) {
        const ThrottledCgroup *entry = &g_array_index(facts->throttled, ThrottledCgroup, i);
        json_object *element = json_add_element(cgroups);
        json_add_text(element, "cgroup", entry->cgroup);
        json_add_count(element, "count", entry->ns);
    }
}

bool report_waiting_rose(double before_threads, double after_threads) {
    return after_threads >= 1.25 * before_threads + 0.25;
}

static double blocked_threads_at(const Profile *blocked, const Origin *step) {
    uint64_t ns = 0;
    for (guint i = 0; i < blocked->rows->len; i++) {
        const Row *row = blocked->rows->pdata[i];
        ns += row->origin->time_ns == step->time_ns ? row->amounts[0].count : 0;
    }
    return waits_mean_threads(blocked, step, ns);
}

/* The first and the last step are passed over, since the range may hold only a part of them. */
void report_point_to_waits(const Query *query, const Profile *profile) {
    if (query_is_of_waits(query) || query->keys.n != 1 || query->keys.at[0] != KEY_TIME)
        return;
    g_autoptr(GPtrArray) steps = rows_sorted(profile->rows, &query->keys);
    const Row *most = NULL, *before = NULL, *after = NULL;
    uint64_t fall = 0;
    for (guint i = 0; i + 1 < steps->len; i++) {
        const Row *step = steps->pdata[i];
        uint64_t count = step->amounts[0].count;
        most = !most || count > most->amounts[0].count ? step : most;
        if (count <= most->amounts[0].count / 2 && most->amounts[0].count - count > fall) {
            fall = most->amounts[0].count - count;
            before = most;
            after = step;
        }
    }
    g_autoptr(Profile) blocked = after ? waits_query_blocked(query, profile->step_ns) : NULL;
    if (!blocked)
        return;
    double from = blocked_threads_at(blocked, before->origin);
    double to = blocked_threads_at(blocked, after->origin);
    g_autofree char *time = time_format_local(after->origin->time_ns, "%F %T");
    if (report_waiting_rose(from, to))
        cli_notice("at %s there was less CPU time, while the threads that waited for a lock, the "
                   "disk or a CPU rose from %.1f to %.1f; add --waits to see them",
                   time, from, to);
}
