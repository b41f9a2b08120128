/* A comparison as text and as JSON. */
#include "tools/diff/output.h"

#include <inttypes.h>
#include <math.h>

#include "tools/cli/reading.h"
#include "tools/formats/table.h"
#include "tools/report/report.h"

#define ROSE "1;31"
#define FELL "1;32"

const char *const diff_compare_names[] = {[COMPARE_COST] = "cost", [COMPARE_SHARE] = "share", NULL};

char *diff_describe_side(const Diff *diff, Side side) {
    const Profile *profile = diff->profiles[side];
    Span span = profile->coverage.span;
    g_autofree char *stores = report_describe_stores(&diff->queries[side]->selection);
    g_autofree char *time = span_is_empty(span) ? g_strdup("no time")
                                                : time_format_span(span.from_ns, span.to_ns, "%T");
    g_autofree char *missing = report_describe_missing(profile);
    return g_strdup_printf("%s, %s; %" PRIu64 " samples, %s", stores, time, profile->selected,
                           missing);
}

static bool tells_cpu(const Comparison *comparison) {
    return !isnan(comparison_cpu(comparison, SIDE_NEW, comparison->whole.amounts[SIDE_NEW]));
}

double diff_cost_scale(const Comparison *comparison, Side side) {
    return comparison->is_of_waits ? 1.0 / NS_PER_SECOND
           : tells_cpu(comparison) ? comparison->cpu_ns_per_count[side] / NS_PER_MS
                                   : 1;
}

static double shown_cost(const Comparison *comparison, const Change *change, Side side) {
    return change->cost[side] * diff_cost_scale(comparison, side);
}

const char *diff_cost_unit(const Comparison *comparison) {
    static const char *const headings[2][2] = {{"events/s", "CPU ms/s"}, {"events", "CPU ms"}};
    if (comparison->is_of_waits)
        return comparison->per_run ? "seconds" : "threads";
    return headings[comparison->per_run][tells_cpu(comparison)];
}

/* A label has its file only if the name needs it. */
static char *symbol_text(const Change *change) {
    const Function *function = change->function;
    if (!function || !function->file || !g_str_equal(change->symbol, function->linker_name))
        return g_strdup(change->symbol ?: UNKNOWN_NAME);
    return g_strdup_printf(function->first_line ? "%s (%s:%u)" : "%s (%s)", change->symbol,
                           path_base(function->file), function->first_line);
}

static char *key_text(const Change *change, Key key) {
    return key == KEY_IMAGE    ? g_strdup(change->image ?: UNKNOWN_NAME)
           : key == KEY_SYMBOL ? symbol_text(change)
                               : report_describe_key(&(Row){change->origin, change->place}, key);
}

char *diff_describe_change(const Comparison *comparison, const Change *change) {
    const Keys *keys = &comparison->keys;
    bool has_symbol = keys_have(keys, KEY_SYMBOL);
    GString *text = g_string_new(NULL);
    if (has_symbol)
        g_string_printf(text, "%s in %s", change->symbol ?: UNKNOWN_NAME,
                        change->image ?: UNKNOWN_NAME);
    for (size_t k = 0; k < keys->n; k++) {
        if (has_symbol && (keys->at[k] == KEY_IMAGE || keys->at[k] == KEY_SYMBOL))
            continue;
        g_autofree char *value = key_text(change, keys->at[k]);
        g_string_append_printf(text, "%s%s %s", text->len ? ", " : "", key_names[keys->at[k]],
                               value);
    }
    return g_string_free(text, FALSE);
}

static void add_costs(Table *table, const Comparison *comparison, const Change *change) {
    bool by_share = comparison->by == COMPARE_SHARE;
    double before = shown_cost(comparison, change, SIDE_BASE);
    double after = shown_cost(comparison, change, SIDE_NEW);
    table_add(table, "%+.1f%s%s", change->rise, by_share ? "" : "%",
              change->significant ? " *" : "  ");
    table_colour(table, !change->significant ? NULL : change->rise > 0 ? ROSE : FELL);
    for (Side side = 0; by_share && side < N_SIDES; side++)
        table_add(table, "%.1f%%", change->percent[side]);
    int decimals = comparison->is_of_waits ? 2 : tells_cpu(comparison);
    table_add(table, "%+.*f", decimals, after - before);
    table_add(table, "%.*f", decimals, before);
    table_add(table, "%.*f", decimals, after);
}

char *diff_describe_whole(const Comparison *comparison) {
    const Change *whole = &comparison->whole;
    if (comparison->is_of_waits)
        return g_strdup_printf(
            "from %.2f to %.2f %s: %+.1f%%, %s sampling noise",
            shown_cost(comparison, whole, SIDE_BASE), shown_cost(comparison, whole, SIDE_NEW),
            comparison->per_run ? "seconds of waiting in a run" : "threads waiting", whole->rise,
            whole->significant ? "more than" : "within");
    return g_strdup_printf("from %.0f to %.0f %s %s: %+.1f%%, %s sampling noise",
                           shown_cost(comparison, whole, SIDE_BASE),
                           shown_cost(comparison, whole, SIDE_NEW),
                           tells_cpu(comparison) ? "ms of CPU time" : "events",
                           comparison->per_run ? "in a run" : "a second", whole->rise,
                           whole->significant ? "more than" : "within");
}

static void write_verdict(const Comparison *comparison, FILE *out) {
    const GArray *changes = comparison->changes;
    const char *measure = comparison->by == COMPARE_SHARE ? "share" : "cost";
    const char *rows = keys_have(&comparison->keys, KEY_SYMBOL) ? "functions" : "rows";
    guint n_significant = 0;
    while (n_significant < changes->len &&
           g_array_index(changes, Change, n_significant).significant)
        n_significant++;
    g_autofree char *whole = diff_describe_whole(comparison);
    table_write_fact(out, "Event", "%s", comparison->event);
    table_write_fact(out, "Cost", "%s", whole);
    if (n_significant)
        table_write_fact(out, "Changed",
                         "%u of %u %s in %s, by more than sampling noise (marked *)", n_significant,
                         changes->len, rows, measure);
    else
        table_write_fact(out, "Changed", "none of %u %s in %s, by more than sampling noise",
                         changes->len, rows, measure);
    if (comparison->is_inclusive && keys_have(&comparison->keys, KEY_SYMBOL))
        table_write_fact(
            out, "Order",
            "one function for each change (marked >), then those that share its stacks");
}

static void write_changes(const Comparison *comparison, size_t top, FILE *out) {
    const GArray *changes = comparison->changes;
    g_autoptr(Table) table = table_new();
    if (comparison->by == COMPARE_SHARE)
        table_add_columns(table, ALIGN_RIGHT, "points", "base", "new", NULL);
    else
        table_add_columns(table, ALIGN_RIGHT, "of whole", NULL);
    table_add_columns(table, ALIGN_RIGHT, diff_cost_unit(comparison), "base", "new", NULL);
    const Keys *keys = &comparison->keys;
    if (comparison->is_inclusive)
        table_add_columns(table, ALIGN_RIGHT, "", NULL);
    for (size_t k = 0; k < keys->n; k++)
        table_add_columns(table, ALIGN_LEFT, key_names[keys->at[k]], NULL);
    for (guint i = 0; i < MIN(changes->len, top); i++) {
        const Change *change = &g_array_index(changes, Change, i);
        add_costs(table, comparison, change);
        if (comparison->is_inclusive)
            table_add(table, "%s", change->lead ? ">" : "");
        for (size_t k = 0; k < keys->n; k++)
            table_take(table, key_text(change, keys->at[k]));
    }
    /* Inclusive rows overlap, so the rest of them has no total. */
    if (changes->len > top && !comparison->is_inclusive) {
        Amount amounts[N_SIDES] = {0};
        for (guint i = (guint)top; i < changes->len; i++)
            for (Side side = 0; side < N_SIDES; side++)
                amount_add(&amounts[side], g_array_index(changes, Change, i).amounts[side]);
        Change rest = comparison_measure(comparison, amounts);
        add_costs(table, comparison, &rest);
        for (size_t k = 1; k < keys->n; k++)
            table_add(table, "%s", "");
        table_add(table, "(%zu more)", changes->len - top);
    }
    table_write(table, out);
}

void diff_write_text(const Diff *diff, FILE *out) {
    for (Side side = 0; side < N_SIDES; side++) {
        g_autofree char *text = diff_describe_side(diff, side);
        table_write_fact(out, side == SIDE_BASE ? "Base" : "New", "%s", text);
    }
    g_autofree char *idle = reading_describe_idle(diff->profiles[SIDE_NEW]);
    if (idle)
        table_write_fact(out, "Idle", "%s", idle);
    for (guint e = 0; e < diff->comparisons->len; e++) {
        const Comparison *comparison = &g_array_index(diff->comparisons, Comparison, e);
        fputc('\n', out);
        write_verdict(comparison, out);
        fputc('\n', out);
        write_changes(comparison, diff->top, out);
    }
}

static json_object *side_json(const Profile *profile) {
    json_object *object = json_object_new_object();
    json_add_span(object, profile->coverage.span);
    json_add_count(object, "samples", profile->coverage.samples);
    json_add_count(object, "selected", profile->selected);
    if (profile->thinning)
        json_add_count(object, "kept", profile->kept);
    json_add_count(object, "lost", profile->coverage.lost);
    if (profile->coverage.flags & SLICE_WAITS)
        report_add_waits_json(object, profile);
    return object;
}

static json_object *amount_json(const Comparison *comparison, const Change *change, Side side) {
    json_object *object = json_object_new_object();
    json_add_count(object, "samples", change->amounts[side].samples);
    json_add_count(object, "count", change->amounts[side].count);
    if (comparison->whole.amounts[side].dropped)
        json_add_count(object, "kept", amount_kept(change->amounts[side]));
    json_add_real(object, "percent", change->percent[side]);
    json_add_real(object, "cost", change->cost[side]);
    json_add_real(object, "cpu", comparison_cpu(comparison, side, change->amounts[side]));
    double rate = comparison_rate(comparison, side, change->amounts[side]);
    json_add_real(object, "per_second", rate);
    if (comparison->is_of_waits)
        json_add_real(object, "threads", rate / NS_PER_SECOND);
    return object;
}

/* NULL for an address. */
static const char *symbol_of(const Change *change) {
    return function_name(change->place.function) ? change->symbol : NULL;
}

static void add_function(json_object *row, const Change *change) {
    const Function *function = change->function;
    json_add_text(row, "function", function ? function->linker_name : symbol_of(change));
    json_add_text(row, "language", language_name(function ? function->language : LANGUAGE_NATIVE));
    json_add_text(row, "function_file", function ? function->file : NULL);
    json_add_number(row, "function_line",
                    function && function->first_line ? (int64_t)function->first_line : -1);
}

static void add_keys(json_object *row, const Comparison *comparison, const Change *change) {
    for (size_t k = 0; k < comparison->keys.n; k++) {
        Key key = comparison->keys.at[k];
        if (key == KEY_IMAGE) {
            json_add_text(row, "image", change->image);
        } else if (key == KEY_SYMBOL) {
            json_add_text(row, "symbol", symbol_of(change));
            add_function(row, change);
            Row paired = {.place.function = change->symbol ? change->place.function : NULL};
            row_visit_function_address(&paired, &(Keys)KEYS(key), json_add_field, row);
        } else {
            row_visit_fields(&(Row){change->origin, change->place}, &(Keys)KEYS(key),
                             json_add_field, row);
        }
    }
    if (comparison->is_inclusive)
        json_object_object_add(row, "leads", json_object_new_boolean(change->lead > 0));
}

static json_object *change_json(const Comparison *comparison, const Change *change) {
    json_object *row = json_object_new_object();
    json_add_text(row, "event", comparison->event);
    if (change == &comparison->whole) {
        json_add_text(row, "cost_per", comparison->per_run ? "run" : "second");
    } else {
        add_keys(row, comparison, change);
    }
    json_object_object_add(row, "base", amount_json(comparison, change, SIDE_BASE));
    json_object_object_add(row, "new", amount_json(comparison, change, SIDE_NEW));
    json_add_real(row, "change_percent", change_of_cost(comparison, change));
    json_add_real(row, "change_points", change_points(change));
    json_add_real(row, "change_cpu",
                  comparison_cpu(comparison, SIDE_NEW, change->amounts[SIDE_NEW]) -
                      comparison_cpu(comparison, SIDE_BASE, change->amounts[SIDE_BASE]));
    json_add_real(row, "p_value", change->p_value);
    json_object_object_add(row, "significant", json_object_new_boolean(change->significant));
    return row;
}

json_object *diff_json_new(const Diff *diff) {
    json_object *object = json_object_new_object();
    json_object_object_add(object, "base", side_json(diff->profiles[SIDE_BASE]));
    json_object_object_add(object, "new", side_json(diff->profiles[SIDE_NEW]));
    json_add_text(object, "compare", diff_compare_names[diff->by]);
    json_object *totals = json_add_array(object, "totals"), *rows = json_add_array(object, "rows");
    for (guint e = 0; e < diff->comparisons->len; e++) {
        const Comparison *comparison = &g_array_index(diff->comparisons, Comparison, e);
        json_object_array_add(totals, change_json(comparison, &comparison->whole));
        for (guint i = 0; i < MIN(comparison->changes->len, diff->top); i++)
            json_object_array_add(
                rows, change_json(comparison, &g_array_index(comparison->changes, Change, i)));
    }
    return object;
}

void diff_write_json(const Diff *diff, FILE *out) {
    g_autoptr(json_object) object = diff_json_new(diff);
    fprintf(out, "%s\n", json_text(object));
}
