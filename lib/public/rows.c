#include "lib/public/rows.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/views/fields.h"

G_STATIC_ASSERT(EVERPROF_UNKNOWN == NO_NUMBER);

typedef struct {
    const char *name;
    char *text;
    uint64_t number;
} Value;

struct EverprofRows {
    Profile *profile;
    Keys keys;
    GArray *entries; /* RowEntry */
    guint next;
    GArray *values; /* Value, of the current row */
    double percent;
};

static void make_printable(GPtrArray *messages) {
    for (guint i = 0; i < messages->len; i++) {
        g_autofree char *raw = messages->pdata[i];
        messages->pdata[i] = text_printable_message(raw);
    }
}

static void value_clear(void *value) {
    g_free(((Value *)value)->text);
}

EverprofRows *public_rows_new(const Query *query, GError **error) {
    Profile *profile = query_run(query, error);
    if (!profile)
        return NULL;
    if (profile->why_empty)
        g_ptr_array_insert(profile->notices, 0, g_strdup(profile->why_empty));
    if (profile->limits)
        g_ptr_array_add(profile->notices, g_strdup(profile->limits));
    if (profile->thinning)
        g_ptr_array_add(profile->notices, g_strdup(profile->thinning));
    make_printable(profile->warnings);
    make_printable(profile->notices);

    EverprofRows *rows = g_new0(EverprofRows, 1);
    rows->profile = profile;
    rows->keys = query->keys;
    rows->entries = rows_rank(profile, profile->rows, &rows->keys, 0, SIZE_MAX);
    rows->values = g_array_new(FALSE, FALSE, sizeof(Value));
    g_array_set_clear_func(rows->values, value_clear);
    return rows;
}

void everprof_rows_free(EverprofRows *rows) {
    if (!rows)
        return;
    g_array_unref(rows->values);
    g_array_unref(rows->entries);
    profile_free(rows->profile);
    g_free(rows);
}

static const Value *find_value(const EverprofRows *rows, const char *name) {
    for (guint i = 0; i < rows->values->len; i++)
        if (g_strcmp0(g_array_index(rows->values, Value, i).name, name) == 0)
            return &g_array_index(rows->values, Value, i);
    return NULL;
}

static void add_value(const Field *field, void *data) {
    EverprofRows *rows = data;
    if (find_value(rows, field->name))
        return;
    Value value = {field->name, NULL, field->number};
    if (field->text)
        value.text = text_printable(field->text);
    else if (field->number != NO_NUMBER)
        value.text = g_strdup_printf("%" PRIu64, field->number);
    g_array_append_val(rows->values, value);
}

int everprof_next(EverprofRows *rows) {
    g_array_set_size(rows->values, 0);
    rows->percent = 0;
    if (rows->next == rows->entries->len)
        return 0;
    const RowEntry *entry = &g_array_index(rows->entries, RowEntry, rows->next++);
    const Event *event = profile_event(rows->profile, entry->event);
    Amount amount = entry->row->amounts[entry->event];
    add_value(&(Field){"event", event->name, NO_NUMBER, false, NULL}, rows);
    row_visit_fields(entry->row, &rows->keys, add_value, rows);
    add_value(&(Field){"samples", NULL, amount.samples, true, NULL}, rows);
    add_value(&(Field){"count", NULL, amount.count, true, NULL}, rows);
    row_visit_function_address(entry->row, &rows->keys, add_value, rows);
    if (rows->profile->thinning)
        add_value(&(Field){"kept", NULL, amount_kept(amount), true, NULL}, rows);
    rows->percent = percent_of(amount.count, event->selected.count);
    return 1;
}

const char *everprof_field(const EverprofRows *rows, size_t index) {
    return index < rows->values->len ? g_array_index(rows->values, Value, index).name : NULL;
}

const char *everprof_text(const EverprofRows *rows, const char *field) {
    const Value *value = find_value(rows, field);
    return value ? value->text : NULL;
}

uint64_t everprof_number(const EverprofRows *rows, const char *field) {
    const Value *value = find_value(rows, field);
    return value ? value->number : NO_NUMBER;
}

double everprof_percent(const EverprofRows *rows) {
    return rows->percent;
}

uint64_t everprof_summary(const EverprofRows *rows, const char *name) {
    const Profile *profile = rows->profile;
    const Coverage *coverage = &profile->coverage;
    bool has_span = !span_is_empty(coverage->span);
    const struct {
        const char *name;
        uint64_t number;
    } figures[] = {
        {"samples", coverage->samples},
        {"selected", profile->selected},
        {"kept", profile->kept},
        {"unnamed", profile->lacks_unnamed ? NO_NUMBER : profile->unnamed},
        {"lost", coverage->lost},
        {"throttled", coverage->throttled},
        {"from", has_span ? (uint64_t)coverage->span.from_ns : NO_NUMBER},
        {"to", has_span ? (uint64_t)coverage->span.to_ns : NO_NUMBER},
        {"step_ns", profile->step_ns ?: NO_NUMBER},
        {"unsampled_ns", coverage->unsampled_ns},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        if (g_strcmp0(figures[i].name, name) == 0)
            return figures[i].number;
    return NO_NUMBER;
}

static const char *message_at(const GPtrArray *messages, size_t index) {
    return index < messages->len ? messages->pdata[index] : NULL;
}

const char *everprof_warning(const EverprofRows *rows, size_t index) {
    return message_at(rows->profile->warnings, index);
}

const char *everprof_notice(const EverprofRows *rows, size_t index) {
    return message_at(rows->profile->notices, index);
}
