/* everprof report: where the samples fell, grouped by any keys. */

#include "tools/cli/commands.h"
#include "tools/cli/reading.h"
#include "tools/report/report.h"

#define DEFAULT_TOP 30
#define DEFAULT_TOP_OF_STEP 3

enum {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_CSV
};
static const char *const format_names[] = {"text", "json", "csv", NULL};

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary = "Shows where the samples fell.\n\n"
               "Keys: image symbol function line address loop app command parent user process\n"
               "thread cpu cgroup unit container pod job rank host time state",
    .example = "everprof report --since 10m\n"
               "everprof report --unit postgresql --since 'yesterday 03:00' --until 03:10\n"
               "everprof report libssl.so.3 --by line --top 10\n"
               "everprof report --unit shop --by function,line\n"
               "everprof report --app nginx --callers malloc\n"
               "everprof report --waits --state lock --by function\n"
               "everprof report --by app,symbol --format json -o %h.json",
};

static bool parse_keys(char **lists, bool is_of_calls, Query *query, GError **error) {
    const char *usual = query_is_of_waits(query) && !is_of_calls ? DEFAULT_WAIT_KEYS : DEFAULT_KEYS;
    g_autofree char *all = lists ? g_strjoinv(",", lists) : g_strdup(usual);
    return keys_parse(all, &query->keys, error);
}

typedef struct {
    char **callers, **callees;
    gboolean inclusive, innermost, no_inline;
} CallFlags;

static void call_flags_clear(CallFlags *flags) {
    g_strfreev(flags->callers);
    g_strfreev(flags->callees);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CallFlags, call_flags_clear)

static int count_views(const CallFlags *flags) {
    return !!flags->callers + !!flags->callees + !!flags->inclusive + !!flags->innermost;
}

static bool parse_calls(const CallFlags *flags, Query *query, GError **error) {
    int n_views = count_views(flags);
    char **patterns = flags->callers ?: flags->callees;
    if (n_views > 1)
        return FAIL(
            error, ERROR_USAGE,
            "--callers, --callees, --innermost and --inclusive are different reports; give one");
    if (patterns && g_strv_contains((const char *const *)patterns, ""))
        return FAIL(error, ERROR_USAGE, "--%s needs a function's name",
                    flags->callers ? "callers" : "callees");
    if (n_views && keys_have(&query->keys, KEY_LOOP))
        return FAIL(error, ERROR_USAGE,
                    "--by loop counts the samples in a loop's own code, and not in what it calls; "
                    "for a call graph, use --by line");
    query->stacks = !n_views ? FRAMES_NONE : flags->no_inline ? FRAMES_REAL : FRAMES_INLINED;
    return true;
}

static CallView *view_calls(const Reading *reading, const CallFlags *flags, GError **error) {
    CallKind kind = flags->callers     ? CALLS_CALLERS
                    : flags->callees   ? CALLS_CALLEES
                    : flags->innermost ? CALLS_INNERMOST
                                       : CALLS_INCLUSIVE;
    g_autoptr(CallView) view =
        call_view_new(reading->profile, &reading->query.keys, kind,
                      (const char *const *)(flags->callers ?: flags->callees), error);
    if (view && view->misses && !view->n_matched && !reading->allow_empty) {
        error_set(error, ERROR_NOT_FOUND, "%s", view->misses);
        return NULL;
    }
    if (view && view->misses && view->n_matched)
        cli_notice("%s", view->misses);
    return g_steal_pointer(&view);
}

/* That key would turn lines into those of functions. */
static bool may_add_functions(const Keys *keys) {
    return keys_have(keys, KEY_SYMBOL) && !keys_have(keys, KEY_FUNCTION) &&
           !keys_have(keys, KEY_LINE) && !keys_have(keys, KEY_LOOP);
}

static bool parse(Reading *reading, Report *report, CallFlags *calls, int *format, int argc,
                  char **argv, GError **error) {
    g_auto(GStrv) by = NULL;
    g_autofree char *format_name = NULL, *top = NULL, *threshold = NULL, *step = NULL;
    const GOptionEntry entries[] = {
        {"by", 0, 0, G_OPTION_ARG_STRING_ARRAY, &by, "Group by these keys (image,symbol)",
         "KEY,..."},
        {"top", 0, 0, G_OPTION_ARG_STRING, &top, "Show N rows, or all for 0 (30 in text)", "N"},
        {"threshold", 0, 0, G_OPTION_ARG_STRING, &threshold, "Leave out rows below this share",
         "PCT"},
        {"step", 0, 0, G_OPTION_ARG_STRING, &step, "The width of a row of --by time", "DURATION"},
        {"inclusive", 0, 0, G_OPTION_ARG_NONE, &calls->inclusive,
         "Count a sample for every frame of its stack", NULL},
        {"innermost", 0, 0, G_OPTION_ARG_NONE, &calls->innermost,
         "With --waits, show where in the kernel they were", NULL},
        {"callers", 0, 0, G_OPTION_ARG_STRING_ARRAY, &calls->callers,
         "Show what calls this function", "GLOB"},
        {"callees", 0, 0, G_OPTION_ARG_STRING_ARRAY, &calls->callees,
         "Show what this function calls", "GLOB"},
        NO_INLINE_OPTION(&calls->no_inline),
        OWN_LINES_OPTION(reading),
        {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "text, json or csv", "FORMAT"},
        G_OPTION_ENTRY_NULL};
    Query *query = &reading->query;
    if (!reading_parse(reading, &usage, entries, argc, argv, error) ||
        (*format = reading_choose_format(reading, format_name, format_names, error)) < 0 ||
        !parse_keys(by, count_views(calls) > 0, query, error) || !parse_calls(calls, query, error))
        return false;
    /* A line that an editor jumps to ends with its function, and a loop is known by its own. */
    if ((*format == FORMAT_TEXT && query->keys.at[0] == KEY_LINE &&
         !keys_have(&query->keys, KEY_FUNCTION)) ||
        keys_have(&query->keys, KEY_LOOP))
        keys_add(&query->keys, KEY_SYMBOL);
    reading->shows_limits = reading->shows_idle_count = *format == FORMAT_TEXT;
    if (*format == FORMAT_TEXT)
        reading_hide_idle(reading);
    query->lists_slices = keys_have(&query->keys, KEY_TIME);
    report->has_default_keys = !by;
    reading->adds_functions =
        *format == FORMAT_TEXT && !query->stacks && may_add_functions(&query->keys);
    bool is_cut = *format == FORMAT_TEXT && !threshold && !step && !top;
    report->hides_outer = *format == FORMAT_TEXT && g_strcmp0(top, "0") != 0;
    report->top_of_each_step = is_cut && query->keys.at[0] == KEY_TIME && query->keys.n > 1;
    report->top = !is_cut ? SIZE_MAX : report->top_of_each_step ? DEFAULT_TOP_OF_STEP : DEFAULT_TOP;
    return (!top || cli_parse_top(top, &report->top, error)) &&
           (!threshold || cli_parse_percent("--threshold", threshold, &report->threshold, error)) &&
           (!step || reading_parse_step(step, query, error));
}

/* The profile's rows are by function too, which gives generated code the name of its function. */
static void write_with_functions(const Report *report, FILE *out) {
    const Profile *profile = report->profile;
    Report own = *report;
    g_autoptr(GPtrArray) asked = rows_regroup(profile, profile->rows, &report->query->keys);
    own.rows = asked;
    report_write_text(&own, out);
    if (!report->has_default_keys || !is_often_interpreted(profile->interpreted, profile->selected))
        return;
    Query query = *report->query;
    query.keys = (Keys)KEYS(KEY_FUNCTION);
    g_autoptr(GPtrArray) by_function = rows_regroup(profile, profile->rows, &query.keys);
    own.query = &query;
    own.rows = by_function;
    report_write_table(&own, out);
}

bool command_report(int argc, char **argv, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    reading.query.whole_commands = true;
    Report report = {.query = &reading.query};
    int format = FORMAT_TEXT;
    g_auto(CallFlags) flags = {0};
    g_autoptr(CallView) calls = NULL;
    if (!parse(&reading, &report, &flags, &format, argc, argv, error))
        return false;
    if (!report.top_of_each_step)
        reading.query.shown = (Shown){.top = report.top,
                                      .percent = report.threshold,
                                      .stack_rows = flags.inclusive ? calls_inclusive_rows : NULL};
    if (!reading_run(&reading, error))
        return false;
    if (reading.query.stacks)
        calls = view_calls(&reading, &flags, error);
    if ((reading.query.stacks && !calls) || !reading_open_output(&reading, error))
        return false;

    g_autoptr(GArray) ratios = ratios_find(reading.profile);
    g_autoptr(RunningTimes) running = waits_have_running_time(&reading.query)
                                          ? running_times_new(&reading.query, reading.profile)
                                          : NULL;
    report.running = running;
    report.profile = reading.profile;
    report.calls = calls;
    report.ratios = ratios;
    if (reading.has_added_functions)
        write_with_functions(&report, reading.output.stream);
    else if (format == FORMAT_TEXT)
        report_write_text(&report, reading.output.stream);
    else if (format == FORMAT_JSON)
        report_write_json(&report, reading.output.stream);
    else
        report_write_csv(&report, reading.output.stream);

    if (format == FORMAT_CSV)
        report_notice_missing(reading.profile);
    if (format == FORMAT_TEXT)
        report_point_to_waits(&reading.query, reading.profile);
    return output_finish(&reading.output, error);
}
