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

static bool parse(Reading *reading, int argc, char **argv, GError **error) {
    gboolean all = FALSE, calls = FALSE;
    g_autofree char *detail = NULL;
    g_auto(GStrv) separate = NULL;
    const GOptionEntry entries[] = {
        {"all", 0, 0, G_OPTION_ARG_NONE, &all, "Export every image", NULL},
        {"detail", 0, 0, G_OPTION_ARG_STRING, &detail,
         "image, symbol (default), loop, line or address", "LEVEL"},
        {"calls", 0, 0, G_OPTION_ARG_NONE, &calls, "Add who calls whom", NULL},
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

bool command_xml(int argc, char **argv, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    reading.needs_every_name = true;
    const XmlWriters *writers = xml_writers_get(error);
    if (!writers || !parse(&reading, argc, argv, error) || !reading_run(&reading, error) ||
        (reading.query.stacks && !calls_check(reading.profile, error)) ||
        !reading_open_output(&reading, error))
        return false;
    writers->profile(reading.profile, &reading.query.keys, reading.output.stream);
    return output_finish(&reading.output, error);
}
