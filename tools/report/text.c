/* A report for people: the top rows, with events side by side, and one row for the rest. */
#include <inttypes.h>
#include <math.h>

#include "lib/base/text.h"
#include "lib/query/steps.h"
#include "tools/cli/cli.h"
#include "tools/formats/table.h"
#include "tools/report/report.h"

#define BAR_WIDTH 30
#define HOT "1;31"
#define WARM "33"
#define FAINT "2"

typedef struct {
    const Report *report;
    guint n_events;
    guint weight;         /* the first of a row's amounts that rank it */
    const GPtrArray *all; /* the report's rows, or those of one step of time */
    GPtrArray *rows;      /* those that are shown */
    uint64_t largest;     /* bar_amount() among them */
    guint n_others;
    Amount *others;
    GHashTable *labels; /* Image -> char * */
} View;

static int compare_rows(const void *a, const void *b, void *data) {
    const View *view = data;
    const Amount *x = (*(Row *const *)a)->amounts + view->weight;
    const Amount *y = (*(Row *const *)b)->amounts + view->weight;
    for (guint e = 0; e < view->n_events; e++)
        if (x[e].count != y[e].count)
            return x[e].count > y[e].count ? -1 : 1;
    return row_compare(*(Row *const *)a, *(Row *const *)b, &view->report->query->keys);
}

static int compare_times(const void *a, const void *b) {
    return ORDER((*(Row *const *)a)->origin->time_ns, (*(Row *const *)b)->origin->time_ns);
}

static double share(const View *view, const Amount *amounts, guint event) {
    return percent_of(amounts[event].count,
                      profile_event(view->report->profile, event)->selected.count);
}

static void sum_others(View *view) {
    const GPtrArray *all = view->all;
    guint width = report_has_self(view->report) ? 2 * view->n_events : view->n_events;
    for (guint e = 0; e < width; e++) {
        view->others[e] = (Amount){0};
        for (guint i = 0; i < all->len; i++)
            amount_add(&view->others[e], ((Row *)all->pdata[i])->amounts[e]);
        for (guint i = 0; i < view->rows->len; i++) {
            view->others[e].samples -= ((Row *)view->rows->pdata[i])->amounts[e].samples;
            view->others[e].count -= ((Row *)view->rows->pdata[i])->amounts[e].count;
        }
    }
}

/* A step that was sampled only in part must not seem to have less waiting. */
static uint64_t bar_amount(const View *view, const Row *row) {
    const Report *report = view->report;
    uint64_t count = row->amounts[0].count;
    if (!query_is_of_waits(report->query))
        return count;
    return (uint64_t)(fmax(waits_mean_threads(report->profile, row->origin, count), 0) * 1e6 + 0.5);
}

/* Ties are broken by name, so the least rows are dropped first and few are demangled. */
static void choose_rows(View *view) {
    const Report *report = view->report;
    GPtrArray *rows = view->rows;
    g_ptr_array_set_size(rows, 0);
    for (guint i = 0; i < view->all->len; i++) {
        Row *row = view->all->pdata[i];
        bool large = false;
        for (guint e = 0; e < view->n_events; e++)
            large |= share(view, row->amounts + view->weight, e) >= report->threshold;
        if (large)
            g_ptr_array_add(rows, row);
    }
    if (rows->len && view->n_events)
        rows_drop_least(rows, view->weight, report->top);
    guint n = MIN(report->top, rows->len);
    rows_demangle(rows);
    g_ptr_array_sort_with_data(rows, compare_rows, view);
    g_ptr_array_set_size(rows, (gint)n);
    for (guint i = 0; view->n_events && i < n; i++)
        view->largest = MAX(view->largest, bar_amount(view, rows->pdata[i]));
    if (report->query->keys.at[0] == KEY_TIME)
        g_ptr_array_sort(rows, compare_times);

    view->n_others = view->all->len - n;
    sum_others(view);
}

static const char *image_name(const Image *image) {
    return !image->path ? UNKNOWN_NAME : *image->path == '/' ? path_base(image->path) : image->path;
}

/* A base name where that is enough; else the path; else the base name and the build. */
static const char *image_label(const View *view, const Image *image) {
    char *label = g_hash_table_lookup(view->labels, image);
    if (label)
        return label;
    const GPtrArray *images = view->report->profile->catalog.images;
    bool shares_name = false, shares_path = false;
    for (guint i = 0; i < images->len; i++) {
        const Image *other = images->pdata[i];
        if (other != image && (other->samples || other->in_stacks)) {
            shares_name |= g_str_equal(image_name(other), image_name(image));
            shares_path |= g_strcmp0(other->path, image->path) == 0;
        }
    }
    ImageIdText id = image_id_text(&image->id);
    if (image->kind == IMAGE_UNVERIFIED)
        label = g_strconcat(shares_name ? image->path : image_name(image), " (unverified)", NULL);
    else if (shares_path)
        label = g_strdup_printf("%s (%.8s)", image_name(image), id.text);
    else
        label = g_strdup(shares_name && image->path ? image->path : image_name(image));
    g_hash_table_insert(view->labels, (Image *)image, label);
    return label;
}

/* A table has columns for where a function is from, so it needs no label. */
static char *function_text(const View *view, const Row *row, Function *function, bool is_plain) {
    const char *name =
        (is_plain ? function_name(function) : NULL) ?: function_label(function) ?: UNKNOWN_NAME;
    return g_strconcat(name, report_row_is_inlined(view->report, row) ? INLINED_SUFFIX : "", NULL);
}

static bool is_for_editors(const Report *report) {
    return report->query->keys.at[0] == KEY_LINE;
}

/* Whether the table ends with each function's language and where it is defined. */
static bool has_definitions(const View *view) {
    return keys_have(&view->report->query->keys, KEY_FUNCTION) &&
           view->report->profile->runtime_functions->len > 0;
}

static void add_definition(Table *table, const Function *function) {
    table_add(table, "%s", language_name(function ? function->language : LANGUAGE_NATIVE));
    if (function && function->file && function->first_line)
        table_add(table, "%s:%u", function->file, function->first_line);
    else
        table_add(table, "%s", function && function->file ? function->file : "");
    table_colour(table, FAINT);
}

/* Who ran each process is left out where other keys would make the rows too wide. */
static bool has_runners(const View *view) {
    const Keys *keys = &view->report->query->keys;
    return keys->n == 1 && keys->at[0] == KEY_PROCESS;
}

static void add_runner(Table *table, const Origin *origin) {
    table_take(table, report_describe_user(origin->process.user, origin->process.uid));
    g_auto(GStrv) ancestors = origin_ancestors(origin);
    g_autofree char *chain = g_strjoinv(" < ", ancestors);
    table_add(table, "%s%s%s", origin->process.command ?: UNKNOWN_NAME, *chain ? " < " : "", chain);
}

static char *key_text(const View *view, const Row *row, Key key) {
    const Place *place = &row->place;
    const Origin *origin = row->origin;
    switch (key) {
    case KEY_IMAGE:
        return g_strdup(image_label(view, place->image));
    case KEY_FUNCTION:
        return function_text(view, row, place->source_function, !is_for_editors(view->report));
    case KEY_TIME: {
        g_autofree char *text = time_format_local(origin->time_ns, "%F %T");
        int64_t ms = origin->time_ns % (int64_t)NS_PER_SECOND / (int64_t)NS_PER_MS;
        return view->report->profile->step_ns % NS_PER_SECOND
                   ? g_strdup_printf("%s.%03d", text, (int)ms)
                   : g_steal_pointer(&text);
    }
    case KEY_SYMBOL:
        return function_text(view, row, place->function, false);
    default:
        return report_describe_key(row, key);
    }
}

static uint64_t running_ns(const View *view, const Row *row) {
    const RunningTimes *times = view->report->running;
    uint64_t ns = row ? running_times_of(times, row) : 0;
    for (guint i = 0; !row && i < view->all->len; i++)
        ns += running_times_of(times, view->all->pdata[i]);
    for (guint i = 0; !row && i < view->rows->len; i++)
        ns -= running_times_of(times, view->rows->pdata[i]);
    return ns;
}

/* `row` is NULL for the rest, whose mean is that of the step if they are all of one. */
static void add_wait_times(const View *view, Table *table, const Row *row, uint64_t ns) {
    const Report *report = view->report;
    const Row *timed = !row && report->top_of_each_step ? view->all->pdata[0] : row;
    table_add(table, "%.2f", waits_mean_threads(report->profile, timed ? timed->origin : NULL, ns));
    table_add(table, "%.2fs", (double)ns / NS_PER_SECOND);
    if (report->running)
        table_add(table, "%.2fs", (double)running_ns(view, row) / NS_PER_SECOND);
}

/* `row` is NULL for the rest. Rows of the call graph overlap, so the rest of them has no total. */
/* The CPU time that a count of that event stands for, if the table has a column for it; or 0. */
static double shown_ns_per_count(const View *view, guint event) {
    const Query *query = view->report->query;
    const Profile *profile = view->report->profile;
    return event == 0 && keys_have(&query->keys, KEY_TIME) && !query_is_of_waits(query)
               ? cpu_ns_per_count(profile, profile_event(profile, event),
                                  !query->selection.patterns[SELECT_EVENT])
               : 0;
}

static void add_cpus(const View *view, Table *table, const Row *row, double ns) {
    double cpus = row ? waits_mean_threads(view->report->profile, row->origin, (uint64_t)ns) : NAN;
    table_take(table, isnan(cpus) ? g_strdup(row ? "-" : "") : g_strdup_printf("%.2f", cpus));
}

static void add_amounts(const View *view, Table *table, const Row *row) {
    const Amount *amounts = row ? row->amounts : view->others;
    bool is_rest = !row, blank = is_rest && view->report->calls;
    bool is_of_waits = query_is_of_waits(view->report->query);
    for (guint e = 0; e < view->n_events; e++) {
        double percent = share(view, amounts, e);
        table_take(table, blank ? g_strdup("") : g_strdup_printf("%.1f%%", percent));
        table_colour(table, is_rest ? NULL : percent >= 10 ? HOT : percent >= 2 ? WARM : NULL);
        if (is_of_waits && !blank)
            add_wait_times(view, table, row, amounts[e].count);
        else if (!blank)
            table_add(table, "%" PRIu64, amounts[e].samples);
        for (int n = blank ? 1 + is_of_waits : 0; n > 0; n--)
            table_add(table, "%s", "");
        if (shown_ns_per_count(view, e) > 0)
            add_cpus(view, table, row, shown_ns_per_count(view, e) * (double)amounts[e].count);
        if (report_has_self(view->report))
            table_add(table, "%.1f%%", share(view, amounts + view->n_events, e));
        if (report_has_loops(view->report)) {
            const Amount *totals = amounts + view->n_events;
            table_take(table,
                       is_rest ? g_strdup("") : g_strdup_printf("%.1f%%", share(view, totals, e)));
            table_take(table,
                       is_rest ? g_strdup("") : g_strdup_printf("%" PRIu64, totals[e].samples));
        }
    }
    for (guint i = 0; i < view->report->ratios->len; i++) {
        double value;
        if (!blank && ratio_value(&g_array_index(view->report->ratios, Ratio, i), amounts, &value))
            table_add(table, "%.2f", value);
        else
            table_add(table, "%s", "");
    }
}

static char *others_text(const View *view) {
    return g_strdup_printf("(%u more row%s)", view->n_others, view->n_others > 1 ? "s" : "");
}

/* In eighths of a cell, and at least one for any sample. */
static char *bar_text(const View *view, const Row *row) {
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    uint64_t count = bar_amount(view, row);
    int length = count ? MAX((int)(percent_of(count, view->largest) / 100 * 8 * BAR_WIDTH), 1) : 0;
    GString *bar = g_string_new(NULL);
    for (; length > 0; length -= 8)
        g_string_append(bar, eighths[MIN(length, 8)]);
    return g_string_free(bar, FALSE);
}

static void add_row(const View *view, Table *table, const Row *row) {
    const Keys *keys = &view->report->query->keys;
    add_amounts(view, table, row);
    for (size_t k = 0; k < keys->n; k++) {
        char *text = key_text(view, row, keys->at[k]);
        bool unknown = g_str_equal(text, UNKNOWN_NAME);
        table_take(table, text);
        table_colour(table, unknown ? FAINT : NULL);
    }
    if (has_definitions(view))
        add_definition(table, row->place.source_function);
    if (has_runners(view))
        add_runner(table, row->origin);
    if (keys_have(keys, KEY_TIME))
        table_take(table, bar_text(view, row));
}

/* Keeps the time axis even, where that takes only a few rows. */
static void add_quiet_steps(const View *view, Table *table, const Row *before, const Row *after) {
    int64_t step_ns = (int64_t)view->report->profile->step_ns;
    Origin origin = *before->origin;
    if (view->report->query->keys.n > 1 || view->n_others ||
        (after->origin->time_ns - origin.time_ns) / step_ns > MOST_ROUND_STEPS)
        return;
    g_autofree Row *quiet = g_malloc0(sizeof(Row) + 2 * sizeof(Amount) * view->n_events);
    quiet->origin = &origin;
    while ((origin.time_ns += step_ns) < after->origin->time_ns)
        if (!query_is_of_waits(view->report->query) ||
            !isnan(waits_mean_threads(view->report->profile, &origin, 0)))
            add_row(view, table, quiet);
}

static void add_rows(const View *view, Table *table) {
    const Keys *keys = &view->report->query->keys;
    for (guint i = 0; i < view->rows->len; i++) {
        if (i > 0 && keys->at[0] == KEY_TIME)
            add_quiet_steps(view, table, view->rows->pdata[i - 1], view->rows->pdata[i]);
        add_row(view, table, view->rows->pdata[i]);
    }
    if (view->n_others) {
        add_amounts(view, table, NULL);
        for (size_t k = 0; k < keys->n; k++) {
            table_take(table, k == keys->n - 1 ? others_text(view) : g_strdup(""));
            table_colour(table, FAINT);
        }
        for (int n = keys_have(keys, KEY_TIME) + 2 * (has_definitions(view) + has_runners(view));
             n > 0; n--)
            table_add(table, "%s", "");
    }
}

static void add_steps(const View *whole, Table *table) {
    g_autoptr(GPtrArray) by_time = rows_sorted(whole->all, &(Keys)KEYS(KEY_TIME));
    g_autoptr(GPtrArray) step = g_ptr_array_new();
    View view = *whole;
    view.all = step;
    for (guint i = 0; i < by_time->len; i++) {
        g_ptr_array_add(step, by_time->pdata[i]);
        if (i + 1 < by_time->len && compare_times(&by_time->pdata[i], &by_time->pdata[i + 1]) == 0)
            continue;
        choose_rows(&view);
        add_rows(&view, table);
        g_ptr_array_set_size(step, 0);
    }
}

static void write_table(const View *view, FILE *out) {
    const Report *report = view->report;
    const Keys *keys = &report->query->keys;
    g_autoptr(Table) table = table_new();
    for (guint e = 0; e < view->n_events; e++) {
        table_add_columns(table, ALIGN_RIGHT, profile_event(report->profile, e)->name, NULL);
        if (query_is_of_waits(report->query))
            table_add_columns(table, ALIGN_RIGHT, "threads", "waiting",
                              report->running ? "running" : NULL, NULL);
        else
            table_add_columns(table, ALIGN_RIGHT, "samples",
                              shown_ns_per_count(view, e) > 0 ? "CPUs" : NULL, NULL);
        table_add_columns(table, ALIGN_RIGHT, report_has_self(report) ? "self" : NULL, NULL);
        if (report_has_loops(report))
            table_add_columns(table, ALIGN_RIGHT, "total", "samples", NULL);
    }
    for (guint i = 0; i < report->ratios->len; i++)
        table_add_columns(table, ALIGN_RIGHT, g_array_index(report->ratios, Ratio, i).heading,
                          NULL);
    for (size_t k = 0; k < keys->n; k++)
        table_add_columns(table, ALIGN_LEFT, key_names[keys->at[k]], NULL);
    if (has_definitions(view))
        table_add_columns(table, ALIGN_LEFT, "language", "defined at", NULL);
    if (has_runners(view))
        table_add_columns(table, ALIGN_LEFT, "user", "command < ancestors", NULL);
    if (keys_have(keys, KEY_TIME))
        table_add_columns(table, ALIGN_LEFT, "", NULL);

    if (report->top_of_each_step)
        add_steps(view, table);
    else
        add_rows(view, table);
    table_write(table, out);
}

static void append_shares(const View *view, GString *line, const Amount *amounts) {
    for (guint e = 0; e < view->n_events; e++) {
        g_string_append_printf(line, "%s %.1f%%", e ? "," : "", share(view, amounts, e));
        if (view->n_events > 1)
            g_string_append_printf(line, " %s", profile_event(view->report->profile, e)->name);
    }
    for (guint i = 0; i < view->report->ratios->len; i++) {
        const Ratio *ratio = &g_array_index(view->report->ratios, Ratio, i);
        double value;
        if (ratio_value(ratio, amounts, &value))
            g_string_append_printf(line, ", %.2f %s", value, ratio->heading);
    }
}

/* Rows in the form of a compiler's messages, which editors jump to. */
static void write_lines(const View *view, FILE *out) {
    const Keys *keys = &view->report->query->keys;
    for (guint i = 0; i < view->rows->len + (view->n_others > 0); i++) {
        const Row *row = i < view->rows->len ? view->rows->pdata[i] : NULL;
        g_autofree char *start = row ? key_text(view, row, KEY_LINE) : others_text(view);
        g_autoptr(GString) line = g_string_new(start);
        if (row || !view->report->calls) {
            g_string_append(line, row && row->place.file ? ": info:" : ":");
            append_shares(view, line, row ? row->amounts : view->others);
        }
        for (size_t k = 1; row && k < keys->n; k++) {
            g_autofree char *text = key_text(view, row, keys->at[k]);
            g_string_append_printf(line, "%s%s", k > 1 ? "  " : " ", text);
        }
        g_autofree char *printable = text_printable(line->str);
        fprintf(out, "%s\n", printable);
    }
}

static void notice_relative_paths(const View *view) {
    for (guint i = 0; i < view->rows->len; i++) {
        const char *file = ((const Row *)view->rows->pdata[i])->place.file;
        if (file && !g_path_is_absolute(file)) {
            cli_notice("the build left out where %s was; to jump to such paths, start the editor "
                       "at the top of their source tree",
                       file);
            return;
        }
    }
}

void report_write_table(const Report *report, FILE *out) {
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    g_autoptr(GHashTable) labels = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree Amount *others = g_new0(Amount, 2 * (size_t)report->profile->events->len);
    View view = {.report = report,
                 .n_events = report->profile->events->len,
                 .weight = report_has_loops(report) ? report->profile->events->len : 0,
                 .all = report_rows(report),
                 .rows = rows,
                 .others = others,
                 .labels = labels};
    g_autoptr(GPtrArray) inner = report_leave_out_outer(report, out);
    view.all = inner ?: view.all;
    choose_rows(&view);

    fputc('\n', out);
    if (is_for_editors(report)) {
        write_lines(&view, out);
        notice_relative_paths(&view);
    } else {
        write_table(&view, out);
    }
}

void report_write_text(const Report *report, FILE *out) {
    /* An editor would take "14:05:00" for a file and a line. */
    report_write_header(report, is_for_editors(report) ? "%Hh%Mm%Ss" : "%T", out);
    report_write_table(report, out);
}
