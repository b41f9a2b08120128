/* everprof xml: some images' profile, as schema/everprof.xsd describes it. */

#include "lib/views/calls.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading.h"
#include "tools/xml/writers.h"

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary = "Exports the profile of some images as XML. Needs an image, --app or --all.",
    .example = "everprof xml /opt/app/bin/app --detail line -o app.xml\n"
               "everprof xml --app nginx --since 1h --separate thread",
};

static bool parse_detail(const char *text, Keys *keys, GError **error) {
    static const char *const names[] = {"image", "symbol", "line", "address", "loop", NULL};
    static const Keys details[] = {
        KEYS(KEY_IMAGE),
        KEYS(KEY_IMAGE, KEY_EACH_SYMBOL),
        KEYS(KEY_IMAGE, KEY_EACH_SYMBOL, KEY_LINE),
        KEYS(KEY_IMAGE, KEY_EACH_SYMBOL, KEY_LINE, KEY_ADDRESS),
        KEYS(KEY_IMAGE, KEY_EACH_SYMBOL, KEY_LOOP),
    };
    int detail = cli_choice("--detail", text ?: "symbol", names, error);
    if (detail >= 0)
        *keys = details[detail];
    return detail >= 0;
}

static bool parse(Reading *reading, int argc, char **argv, gboolean *counts, GError **error) {
    gboolean all = FALSE, calls = FALSE;
    g_autofree char *detail = NULL;
    g_auto(GStrv) separate = NULL;
    const GOptionEntry entries[] = {
        {"all", 0, 0, G_OPTION_ARG_NONE, &all, "Export every image", NULL},
        {"detail", 0, 0, G_OPTION_ARG_STRING, &detail,
         "image, symbol (default), loop, line or address", "LEVEL"},
        {"calls", 0, 0, G_OPTION_ARG_NONE, &calls, "Add who calls whom", NULL},
        {"counts", 0, 0, G_OPTION_ARG_NONE, counts,
         "Add the exact counts of whole CPUs, as --all does", NULL},
        {"separate", 0, 0, G_OPTION_ARG_STRING_ARRAY, &separate, "Keep threads or CPUs apart",
         "thread,cpu"},
        G_OPTION_ENTRY_NULL};
    if (!reading_parse(reading, &usage, entries, argc, argv, error) ||
        !parse_detail(detail, &reading->query.keys, error) ||
        !reading_parse_separate(separate, &reading->query.keys, error))
        return false;
    if (calls && !keys_have(&reading->query.keys, KEY_EACH_SYMBOL))
        return FAIL(error, ERROR_USAGE,
                    "calls are between symbols; drop --calls or --detail image");
    if (calls && keys_have(&reading->query.keys, KEY_LOOP))
        return FAIL(error, ERROR_USAGE,
                    "--calls cannot go with --detail loop; export each by itself");
    if (query_is_of_waits(&reading->query))
        keys_add(&reading->query.keys, KEY_STATE);
    reading->query.stacks = calls ? FRAMES_REAL : FRAMES_NONE;
    const char *const *const *patterns = reading->query.selection.patterns;
    return all || patterns[SELECT_IMAGE] || patterns[SELECT_IMAGE_ID] || patterns[SELECT_APP] ||
           FAIL(error, ERROR_USAGE,
                "say what to export: an image, --app PROGRAM or --all; `everprof list` shows the "
                "images");
}

/* Exact counts are of whole CPUs, so they go unasked only with a profile of whole CPUs. */
static bool read_counts(Reading *reading, bool are_asked, ExactTotals **counts, GError **error) {
    Query query = reading_begin_progress(reading);
    bool is_whole = !query_is_of_waits(&query);
    for (Selector s = 0; s < N_SELECTORS; s++) {
        is_whole &= exact_totals_take(s) || !query.selection.patterns[s];
        query.selection.patterns[s] = exact_totals_take(s) ? query.selection.patterns[s] : NULL;
    }
    if (!is_whole && !are_asked)
        return true;
    bool by_cpu =
        keys_have(&query.keys, KEY_CPU) && !(reading->profile->coverage.flags & SLICE_COMMAND);
    query.keys = (Keys){{KEY_CPU}, by_cpu};
    g_autoptr(GError) problem = NULL;
    *counts = exact_totals_new(&query, &problem);
    reading_end_progress(reading);
    if (!*counts && are_asked)
        return FAIL(error, problem->code, "%s", problem->message);
    if (!*counts)
        cli_notice("exact counts are left out: %s", problem->message);
    return !are_asked || !(*counts)->why_empty || reading->allow_empty ||
           FAIL(error, ERROR_NOT_FOUND, "%s", (*counts)->why_empty);
}

bool command_xml(int argc, char **argv, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    reading.needs_every_name = true;
    const XmlWriters *writers = xml_writers_get(error);
    gboolean asks_counts = FALSE;
    g_autoptr(ExactTotals) counts = NULL;
    if (!writers || !parse(&reading, argc, argv, &asks_counts, error) ||
        !reading_run(&reading, error) ||
        (reading.query.stacks && !calls_check(reading.profile, error)) ||
        !read_counts(&reading, asks_counts, &counts, error) ||
        !reading_open_output(&reading, error))
        return false;
    writers->profile(reading.profile, &reading.query.keys, counts, reading.output.stream);
    return output_finish(&reading.output, error);
}
