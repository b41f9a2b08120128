/* The header of a text report: what the rows are of, and how far they can be trusted. */
#include <inttypes.h>

#include "tools/cli/cli.h"
#include "tools/formats/table.h"
#include "tools/report/report.h"

#define LEAST_OUTER_ROWS 3 /* fewer take no more room than saying so */
#define MOST_LISTED 3

/* "0%" is kept for none at all. */
static void append_share(GString *text, double percent, const char *what) {
    if (percent > 0 && percent < 0.1)
        g_string_append_printf(text, "<0.1%% %s", what);
    else
        g_string_append_printf(text, "%.*f%% %s", percent > 0, percent, what);
}

char *report_describe_missing(const Profile *profile) {
    const Coverage *coverage = &profile->coverage;
    GString *text = g_string_new(NULL);
    if (profile->thinning)
        g_string_printf(text, "%" PRIu64 " kept by thinning, ", profile->kept);
    append_share(text, coverage_percent(coverage, coverage->lost), "lost");
    if (!(coverage->flags & SLICE_WAITS))
        append_share(g_string_append(text, ", "), coverage_percent(coverage, coverage->throttled),
                     "throttled");
    if (!profile->lacks_unnamed)
        append_share(g_string_append(text, ", "), percent_of(profile->unnamed, profile->selected),
                     "unnamed");
    return g_string_free(text, FALSE);
}

char *report_describe_stacks(const Profile *profile) {
    const Stacks *stacks = profile->stacks;
    GString *text = g_string_new(NULL);
    append_share(text, percent_of(stacks->cut, profile->selected), "cut, ");
    append_share(text, percent_of(stacks->failed, profile->selected), "failed");
    if (stacks->with_gap)
        append_share(g_string_append(text, ", "), percent_of(stacks->with_gap, profile->selected),
                     "with a gap");
    if (stacks->absent)
        append_share(g_string_append(text, ", "), percent_of(stacks->absent, profile->selected),
                     "absent");
    return g_string_free(text, FALSE);
}

const char *report_explain_absent_stacks(const Profile *profile) {
    const char *otherwise = profile->coverage.flags & SLICE_STACKS
                                ? "stacks were on only for other samples of this time range"
                                : STACKS_REMEDY;
    return calls_explain_loss(profile) ?: otherwise;
}

/* NULL if no event was multiplexed. */
static char *describe_running(const Profile *profile) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < profile->events->len; i++) {
        const Event *event = profile_event(profile, i);
        if (event_running_percent(event) < 100)
            g_string_append_printf(text, "%s%s ran %.1f%%", text->len ? ", " : "", event->name,
                                   MIN(event_running_percent(event), 99.9));
    }
    return text->len ? g_strconcat(text->str, " of the time; counts are scaled up", NULL) : NULL;
}

void report_notice_missing(const Profile *profile) {
    g_autofree char *running = describe_running(profile);
    if (running)
        cli_notice("%s", running);
    if (profile->coverage.lost || profile->coverage.throttled || profile->unnamed) {
        g_autofree char *missing = report_describe_missing(profile);
        cli_notice("of the samples, %s", missing);
    }
    if (!profile->stacks || !profile->selected)
        return;
    g_autofree char *incomplete = report_describe_stacks(profile);
    if (profile->stacks->absent == profile->selected)
        cli_notice("these samples have no call stacks, so each stands alone; %s",
                   report_explain_absent_stacks(profile));
    else
        cli_notice("of the stacks, %s", incomplete);
}

char **report_describe_profile(const Profile *profile) {
    GPtrArray *lines = g_ptr_array_new();
    Span span = profile->coverage.span;
    if (!span_is_empty(span)) {
        g_autofree char *from = time_format_utc(span.from_ns), *to = time_format_utc(span.to_ns);
        g_ptr_array_add(lines, g_strdup_printf("Time: %s to %s", from, to));
    }
    g_autofree char *missing = report_describe_missing(profile);
    g_ptr_array_add(lines, g_strdup_printf("Samples: %" PRIu64 " selected of %" PRIu64 "; %s",
                                           profile->selected, profile->coverage.samples, missing));
    if (profile->stacks) {
        g_autofree char *incomplete = report_describe_stacks(profile);
        g_ptr_array_add(lines, g_strconcat("Stacks: ", incomplete, NULL));
    }
    g_ptr_array_add(lines, NULL);
    return (char **)g_ptr_array_free(lines, FALSE);
}

static void write_focus(const Report *report, FILE *out) {
    const CallView *calls = report->calls;
    const Profile *profile = report->profile;
    bool callers = calls->kind == CALLS_CALLERS;
    g_autofree char *what = calls->n_matched == 1
                                ? g_strdup(calls->match)
                                : g_strdup_printf("%u functions", calls->n_matched);
    table_write_fact(out, callers ? "Callers" : "Callees", "of %s", what);
    for (guint e = 0; e < profile->events->len; e++) {
        const Focus *focus = &calls->focus[e];
        const Event *event = profile_event(profile, e);
        g_autofree char *outermost =
            g_strdup_printf(", %" PRIu64 " with no caller", focus->outermost.samples);
        table_write_fact(out, "",
                         "%.1f%% of %s: %" PRIu64 " samples, %" PRIu64 " of them its own%s",
                         percent_of(focus->total.count, event->selected.count), event->name,
                         focus->total.samples, focus->self.samples,
                         callers && focus->outermost.samples ? outermost : "");
    }
}

char *report_describe_stores(const Selection *selection) {
    guint n_stores = g_strv_length((char **)selection->stores);
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < MIN(n_stores, MOST_LISTED); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", selection->stores[i]);
    if (n_stores > MOST_LISTED)
        g_string_append_printf(text, " and %u more", n_stores - MOST_LISTED);
    return g_string_free(text, FALSE);
}

static void write_source(const Report *report, FILE *out) {
    const GPtrArray *hosts = report->profile->hosts;
    g_autofree char *stores = report_describe_stores(&report->query->selection);
    g_autoptr(GString) text = g_string_new(stores);
    if (hosts->len == 1)
        g_string_append_printf(text, " (host %s)", ((Host *)hosts->pdata[0])->name ?: UNKNOWN_NAME);
    else if (hosts->len > 1)
        g_string_append_printf(text, " (%u hosts)", hosts->len);
    table_write_fact(out, "Store", "%s", text->str);
    if (report->profile->limits)
        table_write_fact(out, "Partial", "%s", report->profile->limits);
}

static void write_time(const Profile *profile, const char *clock, FILE *out) {
    const Coverage *coverage = &profile->coverage;
    if (span_is_empty(coverage->span))
        return;
    g_autofree char *span = time_format_span(coverage->span.from_ns, coverage->span.to_ns, clock);
    g_autofree char *length = duration_format(span_ns(coverage->span));
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%s (%s)", span, length);
    if (coverage->capacity_ns)
        g_string_append_printf(text, ", CPUs %.1f%% busy",
                               percent_of(coverage->busy_ns, coverage->capacity_ns));
    if (profile->step_ns) {
        g_autofree char *step = duration_format(profile->step_ns);
        g_string_append_printf(text, ", in steps of %s", step);
    }
    table_write_fact(out, "Time", "%s", text->str);
}

static void write_gaps(const Profile *profile, const char *clock, FILE *out) {
    const Coverage *coverage = &profile->coverage;
    uint64_t others_ns = 0;
    for (guint i = 0; i < coverage->gaps->len; i++) {
        const Gap *gap = &g_array_index(coverage->gaps, Gap, i);
        if (i >= MOST_LISTED) {
            others_ns += span_ns(gap->span);
            continue;
        }
        g_autofree char *span = time_format_span(gap->span.from_ns, gap->span.to_ns, clock);
        g_autofree char *length = duration_format(span_ns(gap->span));
        bool names_host = profile->hosts->len > 1 && gap->host;
        table_write_fact(out, "Gap", "%s (%s)%s%s", span, length, names_host ? " on " : "",
                         names_host ? gap->host : "");
    }
    if (others_ns) {
        g_autofree char *length = duration_format(others_ns);
        table_write_fact(out, "Gap", "and %u more, %s in all", coverage->gaps->len - MOST_LISTED,
                         length);
    }
    if (coverage->unsampled_ns) {
        g_autofree char *length = duration_format(coverage->unsampled_ns);
        table_write_fact(out, "Gap", "%s of CPU time went unsampled while sampling was on", length);
    }
}

GPtrArray *report_leave_out_outer(const Report *report, FILE *out) {
    const CallView *calls = report->calls;
    guint n = calls && report->hides_outer ? g_hash_table_size(calls->outer_rows) : 0;
    if (n < LEAST_OUTER_ROWS)
        return NULL;
    GPtrArray *inner = g_ptr_array_new();
    const Row *largest = NULL;
    for (guint i = 0; i < calls->rows->len; i++) {
        Row *row = calls->rows->pdata[i];
        if (!g_hash_table_contains(calls->outer_rows, row))
            g_ptr_array_add(inner, row);
        else if (!largest || row->amounts[0].count >= largest->amounts[0].count)
            largest = row;
    }
    Function *function = largest ? largest->place.function ?: largest->place.source_function : NULL;
    table_write_fact(
        out, "Outer",
        "%u frames that only pass samples on, such as %s, are left out; --top 0 shows them", n,
        function_label(function) ?: UNKNOWN_NAME);
    return inner;
}

void report_write_header(const Report *report, const char *clock, FILE *out) {
    const Profile *profile = report->profile;
    const Coverage *coverage = &profile->coverage;
    write_source(report, out);
    write_time(profile, clock, out);
    write_gaps(profile, clock, out);

    g_autofree char *missing = report_describe_missing(profile);
    if (profile->selected == coverage->samples)
        table_write_fact(out, "Samples", "%" PRIu64 "; %s", profile->selected, missing);
    else
        table_write_fact(out, "Samples", "%" PRIu64 " selected of %" PRIu64 "; %s",
                         profile->selected, coverage->samples, missing);
    g_autofree char *running = describe_running(profile);
    if (running)
        table_write_fact(out, "Running", "%s", running);
    if (query_is_of_waits(report->query))
        report_write_waits(report, out);
    if (profile->stacks) {
        g_autofree char *incomplete = report_describe_stacks(profile);
        table_write_fact(out, "Stacks", "%s", incomplete);
    }
    if (report->calls && report->calls->focus)
        write_focus(report, out);
    if (coverage->flags & SLICE_USER_ONLY)
        table_write_fact(out, "Note", "time in the kernel was not sampled, for want of privilege");
    if (coverage->lost_records)
        table_write_fact(out, "Note",
                         "the kernel dropped %" PRIu64 " records of processes' changes",
                         coverage->lost_records);
    for (guint i = 0; i < report->ratios->len; i++) {
        const Ratio *ratio = &g_array_index(report->ratios, Ratio, i);
        table_write_fact(out, i ? "" : "Ratios", "%s = %s", ratio->heading, ratio->formula);
    }
    if (report->ratios->len)
        table_write_fact(out, "", "blank where either event has fewer than %d samples",
                         RATIO_LEAST_SAMPLES);
}
