#include "tools/html/facts.h"

#include <inttypes.h>
#include <time.h>

#include "lib/base/units.h"
#include "lib/query/named_stacks.h"
#include "tools/cli/reading.h"
#include "tools/report/report.h"

static void add_selection(json_object *data, const Selection *selection, const Profile *profile) {
    g_autoptr(GString) flags =
        g_string_new(selection->samples == SAMPLES_OF_WAITS ? "--waits" : NULL);
    bool is_whole = !(profile->coverage.flags & SLICE_COMMAND);
    for (Selector selector = 0; selector < N_SELECTORS; selector++) {
        for (const char *const *at = selection->patterns[selector]; at && *at; at++) {
            g_string_append_printf(flags, "%s--%s %s", flags->len ? " " : "",
                                   selector_flag(selector), *at);
            is_whole &= selector == SELECT_HOST || selector == SELECT_EVENT;
        }
    }
    json_add_text(data, "selection", flags->str);
    json_object_object_add(data, "is_whole", json_object_new_boolean(is_whole));
}

void html_add_zone(json_object *data, int64_t ns) {
    time_t seconds = ns / (int64_t)NS_PER_SECOND;
    struct tm local = {0};
    localtime_r(&seconds, &local);
    json_object *zone = json_object_new_object();
    json_add_text(zone, "name", local.tm_zone);
    json_object_object_add(zone, "offset_ms", json_object_new_int64(local.tm_gmtoff * 1000));
    json_object_object_add(data, "zone", zone);
}

/* A subset's weights add up to about the whole. Its shares are kept, and the whole is exact. */
static uint64_t scale(uint64_t samples, const Profile *subset, const Profile *totals) {
    if (!totals || samples == 0)
        return samples;
    return (uint64_t)((double)samples / (double)subset->selected * (double)totals->selected);
}

static void add_samples(json_object *data, const Profile *profile, const Profile *totals) {
    json_object *samples = json_object_new_object();
    json_add_count(samples, "all", profile->coverage.samples);
    json_add_count(samples, "lost", profile->coverage.lost);
    json_add_count(samples, "throttled", profile->coverage.throttled);
    json_add_count(samples, "selected", (totals ?: profile)->selected);
    json_add_count(samples, "unnamed", scale(profile->unnamed, profile, totals));
    json_add_count(samples, "cut", scale(profile->stacks->cut, profile, totals));
    json_add_count(samples, "failed", scale(profile->stacks->failed, profile, totals));
    json_add_count(samples, "stackless", scale(profile->stacks->absent, profile, totals));
    json_object_object_add(data, "samples", samples);
    json_add_count(data, "kept", profile->kept);
}

static void note_gaps(GPtrArray *notes, const Coverage *coverage) {
    uint64_t gaps_ns = 0;
    for (guint i = 0; i < coverage->gaps->len; i++)
        gaps_ns += span_ns(g_array_index(coverage->gaps, Gap, i).span);
    g_autofree char *gaps = duration_format(gaps_ns);
    g_autofree char *unsampled = duration_format(coverage->unsampled_ns);
    if (gaps_ns)
        g_ptr_array_add(notes, g_strdup_printf("Sampling was off for %s of this time.", gaps));
    if (coverage->unsampled_ns)
        g_ptr_array_add(
            notes,
            g_strdup_printf("%s of CPU time went unsampled while sampling was on.", unsampled));
}

static void note_waits(GPtrArray *notes, const Profile *profile) {
    const WaitFacts *waits = &profile->waits;
    g_autofree char *idle = reading_describe_idle(profile);
    if (idle)
        g_ptr_array_add(notes, g_strdup_printf("This page %s.", idle));
    if (waits->why_unsampled)
        g_ptr_array_add(
            notes, g_strdup_printf("Some of this time has no waits: %s.", waits->why_unsampled));
    if (waits->throttled->len)
        g_ptr_array_add(notes,
                        g_strdup_printf("Threads in %s were throttled by a CPU quota.",
                                        g_array_index(waits->throttled, ThrottledCgroup, 0).cgroup
                                            ?: UNKNOWN_NAME));
}

static char *note_absent_stacks(const Profile *profile) {
    const char *effect = "so the graph groups samples by program, image and symbol";
    if (profile->coverage.flags & SLICE_STACKS || calls_explain_loss(profile))
        return g_strdup_printf("These samples have no call stacks, %s; %s.", effect,
                               report_explain_absent_stacks(profile));
    return g_strdup_printf("No call stacks were recorded, %s. Set stacks = unwind to see callers.",
                           effect);
}

static void add_notes(json_object *data, const Profile *profile) {
    const Coverage *coverage = &profile->coverage;
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    note_gaps(notes, coverage);
    note_waits(notes, profile);
    if (coverage->flags & SLICE_USER_ONLY)
        g_ptr_array_add(notes,
                        g_strdup("Time in the kernel was not sampled, for want of privilege."));
    if (coverage->lost_records)
        g_ptr_array_add(notes, g_strdup_printf("The kernel dropped %" PRIu64
                                               " records of processes' changes.",
                                               coverage->lost_records));
    for (guint i = 0; i < profile->warnings->len; i++)
        g_ptr_array_add(notes, g_strconcat("Warning: ", profile->warnings->pdata[i], NULL));
    if (profile->stacks->absent == profile->selected)
        g_ptr_array_add(notes, note_absent_stacks(profile));
    json_add_texts(data, "notes", (const char *const *)notes->pdata, notes->len);
}

void html_add_facts(json_object *data, const Query *query, const Profile *profile,
                    const Profile *totals) {
    json_add_text(data, "version", EVERPROF_VERSION);
    add_selection(data, &query->selection, profile);
    html_add_zone(data, profile->coverage.span.from_ns);
    add_samples(data, profile, totals);
    add_notes(data, profile);
}
