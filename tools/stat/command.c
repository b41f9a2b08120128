/* everprof stat: the exact counts of a range. */
#include "lib/views/fields.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading.h"
#include "tools/stat/output.h"

static const Usage usage = {
    .summary =
        "Gives the exact count of every event that was counted or sampled, and ratios such as\n"
        "instructions per cycle. Counts are of whole CPUs, or of a whole recorded command.\n\n"
        "Keys: time cpu host",
    .example = "everprof stat --since 1h --by time\n"
               "everprof stat --since 'yesterday 03:00' --until 03:10 --by cpu --format csv\n"
               "everprof record --count @branch -- make && everprof stat",
    .instead = "stat reads a store, so count a command with `everprof record -- COMMAND && "
               "everprof stat`",
};

static bool parse(Reading *reading, int argc, char **argv, int *format, GError **error) {
    g_autofree char *format_name = NULL, *step = NULL;
    g_auto(GStrv) by = NULL;
    const GOptionEntry entries[] = {
        {"by", 0, 0, G_OPTION_ARG_STRING_ARRAY, &by, "Give a row for each", "KEY,..."},
        {"step", 0, 0, G_OPTION_ARG_STRING, &step, "The width of a row of --by time", "DURATION"},
        {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "text, json or csv", "FORMAT"},
        G_OPTION_ENTRY_NULL};
    reading->is_of_exact_counts = true;
    if (!reading_parse(reading, &usage, entries, argc, argv, error))
        return false;
    *format = reading_choose_format(reading, format_name,
                                    (const char *[]){"text", "json", "csv", NULL}, error);
    g_autofree char *keys = by ? g_strjoinv(",", by) : NULL;
    return *format >= 0 && (!keys || keys_parse(keys, &reading->query.keys, error)) &&
           (!step || reading_parse_step(step, &reading->query, error));
}

bool command_stat(int argc, char **argv, GError **error) {
    static void (*const writers[])(const ExactTotals *, const Query *,
                                   FILE *) = {stat_write_text, stat_write_json, stat_write_csv};
    g_auto(Reading) reading = READING_INIT;
    int format = 0;
    if (!parse(&reading, argc, argv, &format, error) || !reading_choose_stores(&reading, error))
        return false;
    Query query = reading_begin_progress(&reading);
    g_autoptr(ExactTotals) totals = exact_totals_new(&query, error);
    reading_end_progress(&reading);
    if (!totals)
        return false;
    cli_warnings(totals->warnings, 0);
    for (guint i = 0; i < totals->notices->len; i++)
        cli_notice("%s", (const char *)totals->notices->pdata[i]);
    if (totals->why_empty && !reading.allow_empty)
        return FAIL(error, ERROR_NOT_FOUND, "%s", totals->why_empty);
    const char *host = totals->hosts->len == 1 ? totals->hosts->pdata[0] : NULL;
    if (!output_open(&reading.output, reading.output_pattern, host ?: g_get_host_name(), error))
        return false;
    writers[format](totals, &query, reading.output.stream);
    return output_finish(&reading.output, error);
}
