#include <inttypes.h>
#include <math.h>

#include "lib/views/fields.h"
#include "tools/formats/table.h"
#include "tools/report/report.h"
#include "tools/stat/output.h"

static char *format_count(uint64_t count) {
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" PRIu64, count);
    for (gssize at = (gssize)text->len - 3; at > 0; at -= 3)
        g_string_insert_c(text, at, ',');
    return g_string_free(text, FALSE);
}

static char *format_total(const ExactTotals *totals, guint event, const ExactValue *value) {
    const EventScale *scale = exact_totals_scale(totals, event);
    if (value->running_us == 0)
        return g_strdup("not counted");
    if (scale->factor > 0)
        return g_strchomp(
            g_strdup_printf("%.2f %s", scale->factor * (double)value->count, scale->unit));
    g_autofree char *count = format_count(value->count);
    return g_strconcat(count, event_counts_time(totals->events->pdata[event]) ? " ns" : "", NULL);
}

/* A slice that was cut short may end before an event's turn, which is not worth a note. */
static bool has_holes(const ExactValue *value) {
    return value->uncounted_us > value->enabled_us / 1000;
}

/* Rounded down, so that 100% is all. */
static char *format_share(double percent) {
    return g_strdup_printf("%.*f%%", percent < 100, floor(percent * 10 + 1e-6) / 10);
}

static void write_header(const ExactTotals *totals, const Query *query, const char *clock,
                         FILE *out) {
    g_autofree char *stores = report_describe_stores(&query->selection);
    g_autofree char *hosts =
        totals->hosts->len == 1
            ? g_strdup_printf("host %s", (const char *)totals->hosts->pdata[0] ?: UNKNOWN_NAME)
            : g_strdup_printf("%u hosts", totals->hosts->len);
    table_write_fact(out, "Store", "%s (%s)", stores, hosts);
    if (totals->rows->len == 0)
        return;
    g_autofree char *span = time_format_span(totals->span.from_ns, totals->span.to_ns, clock);
    g_autofree char *length = duration_format(span_ns(totals->span));
    g_autofree char *counted = duration_format(totals->duration_ns / totals->hosts->len);
    g_autofree char *step = duration_format(totals->step_ns);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%s (%s)", span, length);
    if (totals->duration_ns / totals->hosts->len + NS_PER_SECOND < span_ns(totals->span))
        g_string_append_printf(text, ", with counts for %s%s", counted,
                               totals->hosts->len > 1 ? " a host" : "");
    if (totals->step_ns)
        g_string_append_printf(text, ", in steps of %s", step);
    table_write_fact(out, "Time", "%s", text->str);
    table_write_fact(out, "Counts", "of %s",
                     !totals->is_of_machines  ? "the recorded command and all that it started"
                     : totals->is_of_commands ? "whole CPUs, and of recorded commands"
                                              : "whole CPUs");
}

static void write_note_on_shares(const ExactTotals *totals, bool is_wide, FILE *out) {
    bool is_scaled = false, is_partial = false, is_short = false;
    for (guint r = 0; r < totals->rows->len; r++) {
        for (guint e = 0; e < totals->events->len; e++) {
            const EventTotal *total = exact_row_event(totals->rows->pdata[r], e);
            const ExactValue *value = total ? &total->value : &(ExactValue){0};
            is_scaled |= value->running_us + value->uncounted_us < value->enabled_us;
            is_partial |= has_holes(value);
            is_short |= value->running_us < value->enabled_us;
        }
    }
    if (is_wide)
        table_write_fact(out, "Running", "100%% of the time%s",
                         is_short ? ", or as given in brackets" : "");
    if (is_scaled)
        table_write_fact(
            out, "Note",
            "an event that shared its counter is scaled up, so its count is an estimate");
    if (is_partial)
        table_write_fact(out, "Note",
                         "an event had no counter for whole slices; its count leaves those out");
}

static void write_totals(const ExactTotals *totals, const ExactRow *row, FILE *out) {
    g_autoptr(Table) events = table_new(), ratios = table_new();
    table_add_columns(events, ALIGN_LEFT, "event", NULL);
    table_add_columns(events, ALIGN_RIGHT, "count", "a second", "running", NULL);
    for (guint e = 0; e < totals->events->len; e++) {
        const EventTotal *total = exact_row_event(row, e);
        if (!total)
            continue;
        double rate =
            (double)total->value.count * NS_PER_SECOND / (double)MAX(total->duration_ns, 1);
        rate *= exact_totals_scale(totals, e)->factor ?: 1;
        table_add(events, "%s", (const char *)totals->events->pdata[e]);
        table_take(events, format_total(totals, e, &total->value));
        table_take(events, has_holes(&total->value) ? g_strdup("")
                           : rate < 100             ? g_strdup_printf("%.2f", rate)
                                        : format_count((uint64_t)MIN(rate + 0.5, 1e19)));
        table_take(events, format_share(exact_running_percent(&total->value)));
    }
    table_write(events, out);

    table_add_columns(ratios, ALIGN_LEFT, "ratio", NULL);
    table_add_columns(ratios, ALIGN_RIGHT, "value", "running", NULL);
    table_add_columns(ratios, ALIGN_LEFT, "formula", NULL);
    bool has_ratios = false;
    for (guint i = 0; i < totals->ratios->len; i++) {
        ExactRatio ratio;
        if (!exact_row_ratio(totals, row, i, &ratio))
            continue;
        table_add(ratios, "%s", g_array_index(totals->ratios, Ratio, i).heading);
        table_add(ratios, "%.2f", ratio.value);
        table_take(ratios, format_share(ratio.running_percent));
        table_add(ratios, "%s", g_array_index(totals->ratios, Ratio, i).formula);
        has_ratios = true;
    }
    if (has_ratios) {
        fputc('\n', out);
        table_write(ratios, out);
    }
}

static void add_cell(Table *table, char *text, double running_percent) {
    g_autofree char *own = text, *share = format_share(running_percent);
    if (running_percent < 100)
        table_add(table, "%s (%s)", own, share);
    else
        table_add(table, "%s", own);
}

static void add_row(const ExactTotals *totals, const Keys *keys, const ExactRow *row,
                    const char *time_format, Table *table) {
    for (size_t k = 0; k < keys->n; k++)
        if (keys->at[k] == KEY_TIME)
            table_take(table, time_format_local(row->time_ns, time_format));
        else if (keys->at[k] == KEY_HOST)
            table_add(table, "%s", row->host ?: UNKNOWN_NAME);
        else
            table_take(table, row->cpu < 0 ? g_strdup("all") : g_strdup_printf("%d", row->cpu));
    for (guint e = 0; e < totals->events->len; e++) {
        const EventTotal *total = exact_row_event(row, e);
        add_cell(table, total ? format_total(totals, e, &total->value) : g_strdup(""),
                 total && total->value.running_us ? exact_running_percent(&total->value) : 100);
    }
    for (guint i = 0; i < totals->ratios->len; i++) {
        ExactRatio ratio = {.running_percent = 100};
        bool is_known = exact_row_ratio(totals, row, i, &ratio);
        add_cell(table, is_known ? g_strdup_printf("%.2f", ratio.value) : g_strdup(""),
                 ratio.running_percent);
    }
}

static void write_rows(const ExactTotals *totals, const Keys *keys, const char *clock, FILE *out) {
    g_autoptr(Table) table = table_new();
    for (size_t k = 0; k < keys->n; k++)
        table_add_columns(table, keys->at[k] == KEY_CPU ? ALIGN_RIGHT : ALIGN_LEFT,
                          key_names[keys->at[k]], NULL);
    for (guint e = 0; e < totals->events->len; e++)
        table_add_columns(table, ALIGN_RIGHT, totals->events->pdata[e], NULL);
    for (guint i = 0; i < totals->ratios->len; i++)
        table_add_columns(table, ALIGN_RIGHT, g_array_index(totals->ratios, Ratio, i).heading,
                          NULL);
    g_autofree char *time_format = g_strconcat("%F ", clock, NULL);
    for (guint r = 0; r < totals->rows->len; r++)
        add_row(totals, keys, totals->rows->pdata[r], time_format, table);
    table_write(table, out);
}

void stat_write_text(const ExactTotals *totals, const Query *query, FILE *out) {
    const char *clock = totals->step_ns % NS_PER_SECOND ? "%T.%f" : "%T";
    bool is_wide = query->keys.n > 0;
    write_header(totals, query, "%T", out);
    if (totals->rows->len == 0)
        return;
    for (guint i = 0; is_wide && i < totals->ratios->len; i++) {
        const Ratio *ratio = &g_array_index(totals->ratios, Ratio, i);
        table_write_fact(out, i ? "" : "Ratios", "%s = %s", ratio->heading, ratio->formula);
    }
    write_note_on_shares(totals, is_wide, out);
    fputc('\n', out);
    if (is_wide)
        write_rows(totals, &query->keys, clock, out);
    else
        write_totals(totals, totals->rows->pdata[0], out);
}
