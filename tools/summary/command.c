/* everprof summary: what happened in a range, for someone who does not yet know what to ask. */
#include "tools/cli/commands.h"
#include "tools/summary/output.h"

#define TOP_IN_TEXT 6
#define TOP_IN_JSON 50
#define STALE_NS NS_PER_HOUR

static const Usage usage = {
    .summary =
        "Says what happened, on one screen: the CPUs in use, the largest units and commands, and\n"
        "findings, most important first. A finding is a spike, a lasting rise of CPU use or of\n"
        "waiting, a new program or build, or a gap. Each comes with the command that looks "
        "closer.\n"
        "Without --since, the range is the last 24 hours of samples.",
    .example = "everprof summary\n"
               "everprof summary --since 'yesterday 22:00' --until 07:00\n"
               "everprof summary --unit postgresql --since 7d --format json",
};

/* A daemon that stopped long ago must not pass for a quiet night. */
static void tell_if_stale(const Reading *reading, const Coverage *coverage) {
    uint64_t age_ns = span_ns((Span){coverage->span.to_ns, g_get_real_time() * (int64_t)NS_PER_US});
    if (reading->until || reading->saved || (coverage->flags & SLICE_COMMAND) || age_ns < STALE_NS)
        return;
    g_autofree char *age = duration_format(age_ns);
    cli_notice("the latest sample is %s old", age);
}

static bool tell_of(Reading *reading, Profile *profile, GError **error) {
    reading->profile = profile;
    reading_show_warnings(reading, 0);
    reading->profile = NULL;
    if (profile->limits)
        cli_notice("%s", profile->limits);
    for (guint i = 0; i < profile->notices->len; i++)
        cli_notice("%s", (const char *)profile->notices->pdata[i]);
    if (!profile->why_empty)
        tell_if_stale(reading, &profile->coverage);
    return !profile->why_empty || reading->allow_empty ||
           FAIL(error, ERROR_NOT_FOUND, "%s", profile->why_empty);
}

bool command_summary(int argc, char **argv, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    g_autofree char *format_name = NULL, *top_text = NULL;
    const GOptionEntry entries[] = {
        {"top", 0, 0, G_OPTION_ARG_STRING, &top_text,
         "Show N findings, or all for 0 (6 in text, 50 in JSON)", "N"},
        {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "text or json", "FORMAT"},
        G_OPTION_ENTRY_NULL};
    if (!reading_parse(&reading, &usage, entries, argc, argv, error))
        return false;
    int is_json =
        cli_choice("--format", format_name, (const char *[]){"text", "json", NULL}, error);
    size_t top = is_json ? TOP_IN_JSON : TOP_IN_TEXT;
    bool names_stores = reading.stores != NULL;
    if (is_json < 0 || (top_text && !cli_parse_top(top_text, &top, error)) ||
        !reading_choose_stores(&reading, error))
        return false;
    reading_check_debug_dirs(reading.debug_dirs);
    Query query = reading_begin_progress(&reading);
    g_autoptr(Summary) summary = summary_new(&query, top, error);
    reading_end_progress(&reading);
    if (!summary || !tell_of(&reading, summary->profile, error))
        return false;

    reading.profile = summary->profile;
    bool is_open = reading_open_output(&reading, error);
    reading.profile = NULL;
    /* The next commands find the default store as this one did. */
    if (!names_stores)
        g_clear_pointer(&reading.stores, g_strfreev);
    if (is_open)
        (is_json ? summary_write_json : summary_write_text)(summary, &reading,
                                                            reading.output.stream);
    return is_open && output_finish(&reading.output, error);
}
