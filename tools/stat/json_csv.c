/* JSON and CSV have the same records: one for each row and event, and one for each row and ratio.
 */
#include <math.h>

#include "tools/formats/csv.h"
#include "tools/formats/json.h"
#include "tools/stat/output.h"

typedef void RecordWriter(json_object *record, void *data);

static json_object *record_new(const Keys *keys, const ExactRow *row) {
    json_object *record = json_object_new_object();
    for (size_t k = 0; k < keys->n; k++) {
        const char *name = key_names[keys->at[k]];
        g_autofree char *time = keys->at[k] == KEY_TIME ? time_format_utc(row->time_ns) : NULL;
        if (keys->at[k] == KEY_CPU)
            json_add_number(record, name, row->cpu);
        else
            json_add_text(record, name, time ?: row->host);
    }
    return record;
}

static void write_events(const ExactTotals *totals, const Keys *keys, RecordWriter *write,
                         void *data) {
    for (guint r = 0; r < totals->rows->len; r++) {
        for (guint e = 0; e < totals->events->len; e++) {
            const EventTotal *total = exact_row_event(totals->rows->pdata[r], e);
            if (!total)
                continue;
            const ExactValue *value = &total->value;
            g_autoptr(json_object) record = record_new(keys, totals->rows->pdata[r]);
            json_add_text(record, "event", totals->events->pdata[e]);
            if (value->running_us > 0)
                json_add_count(record, "count", value->count);
            else
                json_add_text(record, "count", NULL);
            json_add_real(record, "running_percent", exact_running_percent(value));
            json_add_real(record, "uncounted_percent",
                          percent_of(value->uncounted_us, value->enabled_us));
            json_add_real(record, "seconds", (double)total->duration_ns / NS_PER_SECOND);
            const EventScale *scale = exact_totals_scale(totals, e);
            if (scale->factor > 0 && value->running_us > 0) {
                json_add_real(record, "value", scale->factor * (double)value->count);
                json_add_text(record, "unit", scale->unit);
            }
            write(record, data);
        }
    }
}

static void write_ratios(const ExactTotals *totals, const Keys *keys, RecordWriter *write,
                         void *data) {
    for (guint r = 0; r < totals->rows->len; r++) {
        for (guint i = 0; i < totals->ratios->len; i++) {
            ExactRatio ratio;
            if (!exact_row_ratio(totals, totals->rows->pdata[r], i, &ratio))
                continue;
            g_autoptr(json_object) record = record_new(keys, totals->rows->pdata[r]);
            json_add_text(record, "name", g_array_index(totals->ratios, Ratio, i).name);
            json_add_real(record, "value", ratio.value);
            json_add_text(record, "formula", g_array_index(totals->ratios, Ratio, i).formula);
            json_add_real(record, "running_percent", ratio.running_percent);
            write(record, data);
        }
    }
}

typedef struct {
    FILE *out;
    const char *separator;
} JsonList;

static void write_element(json_object *record, void *data) {
    JsonList *list = data;
    fprintf(list->out, "%s\n%s", list->separator, json_text(record));
    list->separator = ",";
}

/* Records are written one at a time, each on a line, before the head's closing brace. */
void stat_write_json(const ExactTotals *totals, const Query *query, FILE *out) {
    const char *const *stores = query->selection.stores;
    g_autoptr(json_object) head = json_object_new_object();
    json_add_span(head, totals->span);
    json_add_text(head, "scope", exact_totals_scope(totals));
    json_add_texts(head, "stores", stores, g_strv_length((char **)stores));
    json_add_texts(head, "warnings", (const char *const *)totals->warnings->pdata,
                   totals->warnings->len);
    if (totals->step_ns)
        json_add_count(head, "step_ns", totals->step_ns);
    const char *text = json_text(head);
    fwrite(text, 1, strlen(text) - 1, out);
    fputs(",\n\"rows\":[", out);
    write_events(totals, &query->keys, write_element, &(JsonList){out, ""});
    fputs("\n],\n\"ratios\":[", out);
    write_ratios(totals, &query->keys, write_element, &(JsonList){out, ""});
    fputs("\n]}\n", out);
}

typedef struct {
    FILE *out;
    GPtrArray *columns;
} CsvTable;

/* A NULL record gives the columns' names. */
static void write_line(json_object *record, void *data) {
    const CsvTable *table = data;
    for (guint i = 0; i < table->columns->len; i++) {
        const char *column = table->columns->pdata[i];
        const char *field = g_str_equal(column, "ratio") ? "name" : column;
        json_object *value = record ? json_object_object_get(record, field) : NULL;
        fputs(i ? "," : "", table->out);
        csv_write_cell(value ? json_object_get_string(value) : record ? "" : column, table->out);
    }
    fputc('\n', table->out);
}

void stat_write_csv(const ExactTotals *totals, const Query *query, FILE *out) {
    static const char *const fields[] = {"event",   "count", "running_percent", "uncounted_percent",
                                         "seconds", "ratio", "value",           "formula",
                                         "unit"};
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    for (size_t k = 0; k < query->keys.n; k++)
        g_ptr_array_add(columns, (void *)key_names[query->keys.at[k]]);
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        g_ptr_array_add(columns, (void *)fields[i]);
    CsvTable table = {out, columns};
    write_line(NULL, &table);
    write_events(totals, &query->keys, write_line, &table);
    write_ratios(totals, &query->keys, write_line, &table);
}
