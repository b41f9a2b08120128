/* A report for programs: one record for each row and event, as JSON or as CSV. */
#include <math.h>

#include "tools/formats/csv.h"
#include "tools/formats/json.h"
#include "tools/report/report.h"

static GArray *choose_entries(const Report *report) {
    return rows_rank(report->profile, report_rows(report), &report->query->keys, report->threshold,
                     report->top);
}

static const char *const total_names[] = {"samples", "count", "percent"};
static const char *const self_names[] = {"self_samples", "self_count", "self_percent"};
static const char *const nest_names[] = {"total_samples", "total_count", "total_percent"};

static void add_amount(json_object *record, const char *const *names, Amount amount,
                       const Event *event) {
    json_add_count(record, names[0], amount.samples);
    json_add_count(record, names[1], amount.count);
    json_add_real(record, names[2], percent_of(amount.count, event ? event->selected.count : 0));
}

/* A ratio goes into the record of its numerator. A NULL `event` gives only the fields' names. */
static json_object *record_of(const Report *report, const Row *row, const Event *event) {
    size_t number = event ? (size_t)(event - profile_event(report->profile, 0)) : 0;
    Amount amount = event ? row->amounts[number] : (Amount){0};
    json_object *record = json_object_new_object();
    json_add_text(record, "event", event ? event->name : NULL);
    row_visit_fields(row, &report->query->keys, json_add_field, record);
    add_amount(record, total_names, amount, event);
    if (query_is_of_waits(report->query))
        json_add_real(record, "threads",
                      event ? waits_mean_threads(report->profile, row->origin, amount.count) : NAN);
    if (report->running)
        json_add_count(record, "running_ns", running_times_of(report->running, row));
    if (report_has_self(report) || report_has_loops(report))
        add_amount(record, report->calls ? self_names : nest_names,
                   event ? row->amounts[report->profile->events->len + number] : amount, event);
    if (report->calls)
        json_object_object_add(record, "inlined",
                               json_object_new_boolean(report_row_is_inlined(report, row)));
    for (guint i = 0; i < report->ratios->len; i++) {
        const Ratio *ratio = &g_array_index(report->ratios, Ratio, i);
        double value;
        bool known =
            event && ratio->numerator == number && ratio_value(ratio, row->amounts, &value);
        json_add_real(record, ratio->name, known ? value : NAN);
    }
    row_visit_function_address(row, &report->query->keys, json_add_field, record);
    if (report->profile->thinning) {
        json_add_count(record, "kept", amount_kept(amount));
        json_add_real(record, "effective_samples", amount_effective_samples(amount));
    }
    return record;
}

static json_object *record_at(const Report *report, const GArray *entries, guint index) {
    const RowEntry *entry = &g_array_index(entries, RowEntry, index);
    return record_of(report, entry->row, profile_event(report->profile, entry->event));
}

static void add_coverage(json_object *head, const Profile *profile) {
    const Coverage *coverage = &profile->coverage;
    json_add_span(head, coverage->span);
    json_add_count(head, "samples", coverage->samples);
    json_add_count(head, "selected", profile->selected);
    if (profile->thinning)
        json_add_count(head, "kept", profile->kept);
    json_add_count(head, "lost", coverage->lost);
    json_add_count(head, "throttled", coverage->throttled);
    json_add_number(head, "unnamed", profile->lacks_unnamed ? -1 : (int64_t)profile->unnamed);
    json_add_real(head, "lost_percent", coverage_percent(coverage, coverage->lost));
    json_add_real(head, "throttled_percent", coverage_percent(coverage, coverage->throttled));
    json_add_real(head, "unnamed_percent",
                  profile->lacks_unnamed ? NAN : percent_of(profile->unnamed, profile->selected));
    json_add_real(head, "busy_percent",
                  coverage->capacity_ns ? percent_of(coverage->busy_ns, coverage->capacity_ns)
                                        : NAN);
    json_add_count(head, "unsampled_ns", coverage->unsampled_ns);
    json_object *gaps = json_add_array(head, "gaps");
    for (guint i = 0; i < coverage->gaps->len; i++) {
        json_object *gap = json_add_element(gaps);
        json_add_text(gap, "host", g_array_index(coverage->gaps, Gap, i).host);
        json_add_span(gap, g_array_index(coverage->gaps, Gap, i).span);
    }
}

static void add_calls(json_object *head, const Report *report) {
    const Profile *profile = report->profile;
    json_object *stacks = json_object_new_object();
    json_object_object_add(head, "stacks", stacks);
    json_add_count(stacks, "cut", profile->stacks->cut);
    json_add_count(stacks, "failed", profile->stacks->failed);
    json_add_count(stacks, "absent", profile->stacks->absent);
    if (!report->calls->focus)
        return;
    json_object *list = json_add_array(head, "focus");
    for (guint e = 0; e < profile->events->len; e++) {
        const Event *event = profile_event(profile, e);
        const Focus *focus = &report->calls->focus[e];
        json_object *element = json_add_element(list);
        json_add_text(element, "event", event->name);
        add_amount(element, total_names, focus->total, event);
        add_amount(element, self_names, focus->self, event);
        json_add_count(element, "outermost_samples", focus->outermost.samples);
    }
}

static json_object *head_of(const Report *report) {
    const Profile *profile = report->profile;
    const char *const *stores = report->query->selection.stores;
    json_object *head = json_object_new_object();
    add_coverage(head, profile);
    if (query_is_of_waits(report->query))
        report_add_waits_json(head, profile);
    if (report->calls)
        add_calls(head, report);
    json_add_texts(head, "stores", stores, g_strv_length((char **)stores));
    json_add_text(head, "limits", profile->limits);
    json_add_texts(head, "warnings", (const char *const *)profile->warnings->pdata,
                   profile->warnings->len);
    if (profile->step_ns)
        json_add_count(head, "step_ns", profile->step_ns);
    json_object *events = json_add_array(head, "events");
    for (guint i = 0; i < profile->events->len; i++) {
        json_object *event = json_add_element(events);
        json_add_text(event, "name", profile_event(profile, i)->name);
        json_add_count(event, "samples", profile_event(profile, i)->selected.samples);
        json_add_count(event, "count", profile_event(profile, i)->selected.count);
        json_add_real(event, "running_percent", event_running_percent(profile_event(profile, i)));
    }
    json_object *ratios = json_add_array(head, "ratios");
    for (guint i = 0; i < report->ratios->len; i++) {
        json_object *ratio = json_add_element(ratios);
        json_add_text(ratio, "name", g_array_index(report->ratios, Ratio, i).name);
        json_add_text(ratio, "formula", g_array_index(report->ratios, Ratio, i).formula);
    }
    return head;
}

/* Rows are written one at a time, each on a line, before the head's closing brace. */
void report_write_json(const Report *report, FILE *out) {
    g_autoptr(json_object) head = head_of(report);
    const char *text = json_text(head);
    fwrite(text, 1, strlen(text) - 1, out);
    fputs(",\n\"rows\":[", out);
    g_autoptr(GArray) entries = choose_entries(report);
    for (guint i = 0; i < entries->len; i++) {
        g_autoptr(json_object) record = record_at(report, entries, i);
        fprintf(out, "%s\n%s", i ? "," : "", json_text(record));
    }
    fputs("\n]}\n", out);
}

static char *cell_text(json_object *value) {
    if (!json_object_is_type(value, json_type_array))
        return g_strdup(value ? json_object_get_string(value) : "");
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < json_object_array_length(value); i++)
        g_string_append_printf(text, "%s%s", i > 0 ? " < " : "",
                               json_object_get_string(json_object_array_get_idx(value, i)));
    return g_string_free(text, FALSE);
}

static void write_line(json_object *record, bool names, FILE *out) {
    const char *separator = "";
    json_object_object_foreach(record, name, value) {
        fputs(separator, out);
        g_autofree char *text = names ? g_strdup(name) : cell_text(value);
        csv_write_cell(text, out);
        separator = ",";
    }
    fputc('\n', out);
}

void report_write_csv(const Report *report, FILE *out) {
    static const Image no_image;
    Row blank = {.origin = &(Origin){.host = &(Host){0}}, .place.image = &no_image};
    g_autoptr(json_object) names = record_of(report, &blank, NULL);
    write_line(names, true, out);
    g_autoptr(GArray) entries = choose_entries(report);
    for (guint i = 0; i < entries->len; i++) {
        g_autoptr(json_object) record = record_at(report, entries, i);
        write_line(record, false, out);
    }
}
