/* opannotate: OProfile's listings of source files and instructions. */

#include "tools/oprofile/commands.h"
#include "tools/oprofile/listing.h"
#include "tools/oprofile/specification.h"
#include "tools/report/report.h"

enum {
    FLAG_SOURCE = N_SELECTING_FLAGS,
    FLAG_ASSEMBLY,
    FLAG_SEARCH_DIRS,
    FLAG_BASE_DIRS,
    FLAG_OUTPUT_DIR,
    FLAG_SOURCE_DIR,
    FLAG_MAP_PREFIX,
};

static const Flag flags[MOST_FLAGS] = {
    SELECTING_FLAGS,
    [FLAG_SOURCE] = {"source", 's', NULL, "Show source files"},
    [FLAG_ASSEMBLY] = {"assembly", 'a', NULL, "Show instructions; with --source, among lines"},
    [FLAG_SEARCH_DIRS] = {"search-dirs", 'd', "FOLDER,...", "Look here first for sources"},
    [FLAG_BASE_DIRS] = {"base-dirs", 'b', "FOLDER,...", "Drop these from paths, before looking"},
    [FLAG_OUTPUT_DIR] = {"output-dir", 'o', "FOLDER", "Write each source file below this"},
    /* everprof's own, which its warnings about sources name. */
    [FLAG_SOURCE_DIR] = {"source-dir", 0, "FOLDER,...", "The same as --search-dirs"},
    [FLAG_MAP_PREFIX] = {"map-prefix", 0, "OLD=NEW,...", "Sources built in OLD are in NEW"},
};

static const Flag refused[] = {
    REFUSED_SELECTING_FLAGS,
    {"include-file", 0, NULL, "select functions with --include-symbols"},
    {"exclude-file", 0, NULL, "leave out functions with --exclude-symbols"},
    {"objdump-params", 0, NULL, "drop it, since objdump is not run"},
    {0},
};

static const Syntax syntax = {
    {.arguments = "[SPECIFICATION...]",
     .summary = "Shows everprof's samples beside source lines or instructions, as OProfile's\n"
                "opannotate does. The specification is as for opreport.",
     .example = "opannotate --source --output-dir=annotated ./app"},
    flags,
    refused,
};

static bool check_flags(char *const *values, GError **error) {
    if (!values[FLAG_SOURCE] && !values[FLAG_ASSEMBLY])
        return FAIL(error, ERROR_USAGE, "say what to show: --source, --assembly or both");
    if (values[FLAG_OUTPUT_DIR] && values[FLAG_ASSEMBLY])
        return FAIL(error, ERROR_USAGE,
                    "--output-dir is not supported with --assembly; redirect the output instead");
    if (values[FLAG_OUTPUT_DIR] && !*values[FLAG_OUTPUT_DIR])
        return FAIL(error, ERROR_USAGE, "--output-dir needs a folder");
    return !values[FLAG_BASE_DIRS] || values[FLAG_SEARCH_DIRS] ||
           FAIL(error, ERROR_USAGE, "--base-dirs needs --search-dirs, to say where the files are");
}

static char **list_folders(char *const *values) {
    g_autofree char *list =
        g_strjoin(",", values[FLAG_SEARCH_DIRS] ?: "", values[FLAG_SOURCE_DIR], NULL);
    return list_split(list);
}

static char **list_mappings(char *const *values, char *const *folders) {
    g_auto(GStrv) bases = list_split(values[FLAG_BASE_DIRS] ?: "");
    g_auto(GStrv) given = list_split(values[FLAG_MAP_PREFIX] ?: "");
    g_autoptr(GStrvBuilder) mappings = g_strv_builder_new();
    g_strv_builder_addv(mappings, (const char **)given);
    for (char **base = bases; *base; base++)
        for (char *const *folder = folders; *folder; folder++) {
            g_autofree char *mapping = g_strconcat(*base, "=", *folder, NULL);
            g_strv_builder_add(mappings, mapping);
        }
    return g_strv_builder_end(mappings);
}

bool command_opannotate(int argc, char **argv, GError **error) {
    g_auto(Arguments) arguments = {0};
    char *const *values = arguments.values;
    if (!arguments_parse(&arguments, &syntax, argc, argv, error) || !check_flags(values, error))
        return false;
    g_auto(GStrv) folders = list_folders(values);
    g_auto(GStrv) mappings = list_mappings(values, folders);
    g_autoptr(Sources) sources = sources_new(folders, mappings, error);
    g_auto(Session) session = SESSION_INIT;
    Wanted wanted = {.keys = KEYS(KEY_APP, KEY_IMAGE, KEY_EACH_SYMBOL, KEY_ADDRESS),
                     .sums_tasks = true,
                     .merges_apps = true};
    if (values[FLAG_SOURCE])
        keys_add(&wanted.keys, KEY_LINE);
    if (!sources || !session_read(&session, &arguments, 0, &wanted, error))
        return false;

    report_notice_missing(session.reading.profile);
    OpListing listing = {session.op, sources, arguments.line};
    return values[FLAG_ASSEMBLY]
               ? opannotate_write_assembly(&listing, stdout, error)
               : opannotate_write_sources(&listing, values[FLAG_OUTPUT_DIR], stdout, error);
}
