/* everprof export: a selection in another tool's format. */

#include "tools/cli/commands.h"
#include "tools/cli/reading.h"
#include "tools/export/export.h"
#include "tools/html/page.h"
#include "tools/oprofile/model.h"
#include "tools/report/report.h"
#include "tools/xml/writers.h"

typedef struct {
    const char *name;
    ExportWriter *write;
    StackDetail stacks;
    Keys keys;
    void (*prepare)(Query *query); /* or NULL */
} Format;

static bool opreport_write(const Query *query, const Profile *profile, FILE *out, GError **error) {
    const XmlWriters *writers = xml_writers_get(error);
    if (!writers || (query->stacks && !calls_check(profile, error)))
        return false;
    g_autoptr(OpProfile) op = op_profile_new(query, profile, &(OpOptions){0});
    g_auto(GStrv) lines = report_describe_profile(profile);
    g_autofree char *title = g_strjoinv("; ", lines);
    writers->opreport(op, &(OpRequest){.title = title}, out);
    return true;
}

/* A format without calls can show a runtime's functions only in place of what they called. */
static void prefer_functions(Query *query) {
    query->functions_as_symbols = !selection_is_of_machine_code(&query->selection);
}

static void want_one_image(Query *query) {
    query->wants_one_image = true;
}

static const Format formats[] = {
    {"folded", folded_write, FRAMES_INLINED, KEYS(KEY_APP), NULL},
    {"pprof", pprof_write, FRAMES_INLINED,
     KEYS(KEY_LINE, KEY_ADDRESS, KEY_THREAD, KEY_CGROUP, KEY_UNIT, KEY_CONTAINER, KEY_JOB,
          KEY_RANK),
     NULL},
    {"callgrind", callgrind_write, FRAMES_INLINED, KEYS(KEY_LINE), NULL},
    {"cachegrind", cachegrind_write, FRAMES_NONE, KEYS(KEY_IMAGE, KEY_SYMBOL, KEY_LINE),
     prefer_functions},
    {"html", html_write, FRAMES_INLINED, KEYS(KEY_PROCESS, KEY_UNIT, KEY_TIME), html_prepare},
    {"opreport", opreport_write, FRAMES_NONE, OPREPORT_KEYS, NULL},
    {"llvm", llvm_write, FRAMES_NONE, KEYS(KEY_IMAGE, KEY_EACH_SYMBOL, KEY_ADDRESS),
     want_one_image},
    {"bolt", bolt_write, FRAMES_NONE, KEYS(KEY_IMAGE, KEY_EACH_SYMBOL, KEY_ADDRESS),
     want_one_image},
};

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary = "Writes the selected samples in another format:\n\n"
               "  folded      a line for each stack, for flame graphs\n"
               "  pprof       for go tool pprof and go build -pgo, with lines and labels\n"
               "  callgrind   for KCachegrind and callgrind_annotate\n"
               "  cachegrind  for cg_annotate; no calls\n"
               "  html        one page, with a timeline, a flame graph and tables\n"
               "  opreport    the XML of OProfile's opreport -X\n"
               "  llvm        one image's profile, for clang -fprofile-sample-use\n"
               "  bolt        one image's profile, for llvm-bolt -data",
    .example =
        "everprof export --format folded --app nginx --since 1h | flamegraph.pl > nginx.svg\n"
        "everprof export --format pprof -o cpu.pb.gz && go tool pprof -top cpu.pb.gz\n"
        "everprof export --format llvm /opt/bin/app --since 1d -o app.prof",
};

static const Format *parse_format(const char *text, GError **error) {
    const char *names[G_N_ELEMENTS(formats) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        names[i] = formats[i].name;
    if (!text) {
        g_autofree char *list = g_strjoinv(", ", (char **)names);
        error_set(error, ERROR_USAGE, "say what to write with --format: %s", list);
        return NULL;
    }
    if (g_str_has_prefix(text, "flame") || g_str_equal(text, "svg")) {
        error_set(error, ERROR_USAGE,
                  "for a flame graph, use --format html, or --format folded with flamegraph.pl");
        return NULL;
    }
    int choice = cli_choice("--format", text, names, error);
    return choice < 0 ? NULL : &formats[choice];
}

/* What only the format opreport lets one choose. */
typedef struct {
    gboolean details, debug_info, calls;
    char **separate;
} Modes;

static void modes_clear(Modes *modes) {
    g_strfreev(modes->separate);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Modes, modes_clear)

static bool apply_modes(const Modes *modes, const Format *format, Query *query, GError **error) {
    if (format->write != opreport_write)
        return !(modes->details || modes->debug_info || modes->calls || modes->separate) ||
               FAIL(error, ERROR_USAGE,
                    "--details, --debug-info, --calls and --separate are for --format opreport; "
                    "drop them for %s",
                    format->name);
    if (modes->details)
        keys_add(&query->keys, KEY_ADDRESS);
    if (modes->debug_info)
        keys_add(&query->keys, KEY_LINE);
    query->stacks = modes->calls ? FRAMES_REAL : FRAMES_NONE;
    return reading_parse_separate(modes->separate, &query->keys, error) && xml_writers_get(error);
}

static const Format *parse(Reading *reading, int argc, char **argv, GError **error) {
    g_autofree char *name = NULL;
    gboolean no_inline = FALSE;
    g_auto(Modes) modes = {0};
    const GOptionEntry entries[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &name, "One of those above", "FORMAT"},
        NO_INLINE_OPTION(&no_inline),
        {"details", 0, 0, G_OPTION_ARG_NONE, &modes.details, "For opreport, add each address",
         NULL},
        {"debug-info", 0, 0, G_OPTION_ARG_NONE, &modes.debug_info,
         "For opreport, add files and lines", NULL},
        {"calls", 0, 0, G_OPTION_ARG_NONE, &modes.calls, "For opreport, add who calls whom", NULL},
        {"separate", 0, 0, G_OPTION_ARG_STRING_ARRAY, &modes.separate,
         "For opreport, keep threads or CPUs apart", "thread,cpu"},
        G_OPTION_ENTRY_NULL};
    const Format *format = reading_parse(reading, &usage, entries, argc, argv, error)
                               ? parse_format(name ?: reading_implied_format(reading), error)
                               : NULL;
    if (format) {
        reading->prepare = format->prepare;
        reading->query.keys = format->keys;
        if (query_is_of_waits(&reading->query) && format->write == pprof_write)
            keys_add(&reading->query.keys, KEY_STATE);
        if (g_str_equal(format->name, "html"))
            reading_hide_idle(reading);
        reading->query.stacks = no_inline ? MIN(format->stacks, FRAMES_REAL) : format->stacks;
    }
    return format && apply_modes(&modes, format, &reading->query, error) ? format : NULL;
}

bool command_export(int argc, char **argv, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    reading.needs_every_name = true;
    const Format *format = parse(&reading, argc, argv, error);
    if (!format || !reading_run(&reading, error) || !reading_open_output(&reading, error) ||
        !format->write(&reading.query, reading.profile, reading.output.stream, error) ||
        !output_finish(&reading.output, error))
        return false;
    report_notice_missing(reading.profile);
    return true;
}
