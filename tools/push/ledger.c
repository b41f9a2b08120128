#include "tools/push/ledger.h"

#include <inttypes.h>

#include "tools/cli/cli.h"
#include "tools/formats/json.h"

enum {
    FIRST_SLICE,
    LAST_SLICE,
    FROM_TIME,
    TO_TIME,
    N_FIELDS,
};

bool ledger_check(ClickHouse *server, GError **error) {
    g_autofree char *nothing = clickhouse_select(server, "SELECT run FROM gaps LIMIT 0", error);
    return nothing != NULL;
}

static bool add(ClickHouse *server, const char *table, const GArray *stretches, const char *column,
                const char *value, GError **error) {
    g_autoptr(GString) rows = g_string_new(NULL);
    for (guint i = 0; i < stretches->len; i++) {
        const Stretch *stretch = stretches_at(stretches, i);
        g_autoptr(json_object) row = json_object_new_object();
        json_add_text(row, "host", stretch->host);
        json_add_count(row, "from_time", clickhouse_time(stretch->span.from_ns));
        json_add_count(row, "to_time", clickhouse_time(stretch->span.to_ns));
        json_add_text(row, column, value);
        json_add_text(row, "run", stretch->run);
        json_add_count(row, "first_slice", stretch->first);
        json_add_count(row, "last_slice", stretch->last);
        g_string_append_printf(rows, "%s\n", json_text(row));
    }
    return rows->len == 0 || clickhouse_insert(server, table, rows, false, error);
}

bool ledger_add_sent(ClickHouse *server, const GArray *stretches, const char *selection,
                     GError **error) {
    return add(server, "epochs", stretches, "selection", selection, error);
}

/* The warning comes first: after a kill in between, it is better repeated than never given. */
bool ledger_add_gaps(ClickHouse *server, const GArray *stretches, const char *reason,
                     GError **error) {
    for (guint i = 0; i < stretches->len; i++) {
        Span span = stretches_at(stretches, i)->span;
        g_autofree char *when = time_format_span(span.from_ns, span.to_ns, "%T");
        cli_warning("there is a gap from %s: that time was %s before it could be sent%s", when,
                    reason,
                    g_str_equal(reason, "folded") ? "; push more often, or raise fold-age and "
                                                    "max-size"
                                                  : "");
    }
    return add(server, "gaps", stretches, "reason", reason, error);
}

static bool remove_listed(GArray *set, const char *run, const char *line, GError **error) {
    g_auto(GStrv) fields = g_strsplit(line, "\t", -1);
    guint64 numbers[N_FIELDS] = {0};
    bool sound = g_strv_length(fields) == N_FIELDS;
    for (size_t i = 0; sound && i < N_FIELDS; i++)
        sound = g_ascii_string_to_unsigned(
            fields[i], 10, 0, i < FROM_TIME ? UINT64_MAX : UINT32_MAX, &numbers[i], NULL);
    if (!sound || numbers[FIRST_SLICE] > numbers[LAST_SLICE])
        return FAIL(error, ERROR_FAILED,
                    "the server's list of epochs and gaps makes no sense; compare those tables "
                    "with share/everprof/clickhouse.sql");
    stretches_remove(set, &(Stretch){.run = run,
                                     .first = numbers[FIRST_SLICE],
                                     .last = numbers[LAST_SLICE],
                                     .span = {(int64_t)(numbers[FROM_TIME] * NS_PER_SECOND),
                                              (int64_t)(numbers[TO_TIME] * NS_PER_SECOND)}});
    return true;
}

static bool remove_known(ClickHouse *server, const char *table, const Stretch *asked, GArray *set,
                         GError **error) {
    g_autofree char *query = g_strdup_printf(
        "SELECT DISTINCT first_slice, last_slice, toUInt32(from_time), toUInt32(to_time) FROM %s "
        "WHERE run = '%s' AND last_slice >= %" PRIu64 " AND first_slice <= %" PRIu64,
        table, asked->run, asked->first, asked->last);
    g_autofree char *reply = clickhouse_select(server, query, error);
    if (!reply)
        return false;
    g_auto(GStrv) lines = g_strsplit(g_strchomp(reply), "\n", -1);
    for (char **line = lines; *line; line++)
        if (!remove_listed(set, asked->run, *line, error))
            return false;
    return true;
}

GArray *ledger_find_unknown(ClickHouse *server, const GArray *stretches, GError **error) {
    g_autoptr(GArray) unknown = stretches_new();
    stretches_add_all(unknown, stretches);
    for (guint i = 0; i < stretches->len; i++)
        if (!remove_known(server, "epochs", stretches_at(stretches, i), unknown, error) ||
            !remove_known(server, "gaps", stretches_at(stretches, i), unknown, error))
            return NULL;
    return g_steal_pointer(&unknown);
}
