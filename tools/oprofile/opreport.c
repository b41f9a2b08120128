/* opreport: OProfile's summaries of images and symbols, as text or XML. */

#include "tools/oprofile/commands.h"
#include "tools/oprofile/specification.h"
#include "tools/oprofile/text.h"
#include "tools/report/report.h"
#include "tools/xml/writers.h"

enum {
    FLAG_SYMBOLS = N_SELECTING_FLAGS,
    FLAG_DETAILS,
    FLAG_DEBUG_INFO,
    FLAG_CALLS,
    FLAG_ADDRESSES,
    FLAG_XML,
    FLAG_LONG_NAMES,
    FLAG_NO_HEADER,
    FLAG_OUTPUT,
};

static const Flag flags[MOST_FLAGS] = {
    SELECTING_FLAGS,
    [FLAG_SYMBOLS] = {"symbols", 'l', NULL, "List functions, and not images"},
    [FLAG_DETAILS] = {"details", 'd', NULL, "Add each address"},
    [FLAG_DEBUG_INFO] = {"debug-info", 'g', NULL, "Add files and lines"},
    [FLAG_CALLS] = {"callgraph", 'c', NULL, "Add callers and callees"},
    [FLAG_ADDRESSES] = {"show-address", 'w', NULL, "Add each function's address"},
    [FLAG_XML] = {"xml", 'X', NULL, "Write XML"},
    [FLAG_LONG_NAMES] = {"long-filenames", 'f', NULL, "Show whole paths"},
    [FLAG_NO_HEADER] = {"no-header", 'n', NULL, "Leave out the header"},
    [FLAG_OUTPUT] = {"output-file", 'o', "FILE", "Write to this file"},
};

static const Flag refused[] = {
    REFUSED_SELECTING_FLAGS,
    {"accumulated", 'a', NULL, "sum the rows of `everprof report --format csv`"},
    {"global-percent", '%', NULL, "use `everprof report --by symbol,address`"},
    {"sort", 's', NULL, "pipe `opreport -n` to sort(1)"},
    {"reverse-sort", 'r', NULL, "pipe `opreport -n` to tac(1)"},
    {0},
};

static const Syntax syntax = {
    {.arguments = "[SPECIFICATION...]",
     .summary =
         "Reports everprof's samples as OProfile's opreport does. A specification has paths\n"
         "and the words image:, lib-image:, image-exclude:, event:, count:, unit-mask:,\n"
         "cpu:, tgid:, tid:, session: and archive:. tid:all keeps threads apart, and\n"
         "{ A } { B } compares two selections.",
     .example = "opreport -l -t 1 image:/usr/sbin/nginx"},
    flags,
    refused,
};

static Wanted wanted_by(char *const *values) {
    Wanted wanted = {.keys = KEYS(KEY_APP, KEY_IMAGE),
                     .calls = values[FLAG_CALLS] != NULL,
                     .has_task_classes = !values[FLAG_XML],
                     .output = values[FLAG_OUTPUT]};
    for (int flag = 0; flag <= FLAG_XML; flag++)
        if (values[flag] && (flag >= FLAG_SYMBOLS || flag == FLAG_INCLUDE || flag == FLAG_EXCLUDE))
            keys_add(&wanted.keys, KEY_EACH_SYMBOL);
    if (values[FLAG_DETAILS])
        keys_add(&wanted.keys, KEY_ADDRESS);
    if (values[FLAG_DEBUG_INFO])
        keys_add(&wanted.keys, KEY_LINE);
    return wanted;
}

static void write_xml(const XmlWriters *writers, const Session *session,
                      const Arguments *arguments) {
    char *const *values = arguments->values;
    g_autofree char *words = *arguments->words ? g_strjoinv(" ", arguments->words) : NULL;
    OpRequest request = {.title = arguments->line,
                         .session = words,
                         .included = values[FLAG_INCLUDE],
                         .excluded = values[FLAG_EXCLUDE],
                         .merged = values[FLAG_MERGE],
                         .excludes_dependent = values[FLAG_NO_DEPENDENT] != NULL};
    writers->opreport(session->op, &request, session->reading.output.stream);
}

static void write_text(const Session *session, const OpProfile *base, char *const *values) {
    OpPage page = {.op = session->op,
                   .base = base,
                   .out = session->reading.output.stream,
                   .threshold = session->threshold,
                   .has_header = !values[FLAG_NO_HEADER],
                   .has_long_names = values[FLAG_LONG_NAMES] != NULL,
                   .has_addresses = values[FLAG_ADDRESSES] || values[FLAG_DETAILS]};
    if (op_has(session->op, KEY_EACH_SYMBOL))
        opreport_write_symbols(&page);
    else
        opreport_write_images(&page);
}

static bool check_events(const OpProfile *a, const OpProfile *b, GError **error) {
    bool same = a->classes->len == b->classes->len;
    for (guint i = 0; same && i < a->classes->len; i++)
        same = g_str_equal(op_event(a, i)->name, op_event(b, i)->name);
    return same || FAIL(error, ERROR_UNSUPPORTED,
                        "the two selections differ in their events; choose one with event:NAME");
}

static bool read_sides(Session *base, Session *session, const Arguments *arguments, Wanted wanted,
                       GError **error) {
    char *const *values = arguments->values;
    if (values[FLAG_XML] || values[FLAG_CALLS] || values[FLAG_DETAILS])
        return FAIL(error, ERROR_USAGE,
                    "{ A } { B } is not supported with --xml, --callgraph or --details; use -l");
    keys_add(&wanted.keys, KEY_EACH_SYMBOL);
    wanted.sums_tasks = true;
    return session_read(base, arguments, 1, &wanted, error) &&
           session_read(session, arguments, 2, &wanted, error) &&
           check_events(base->op, session->op, error);
}

bool command_opreport(int argc, char **argv, GError **error) {
    g_auto(Arguments) arguments = {0};
    g_auto(Session) base = SESSION_INIT;
    g_auto(Session) session = SESSION_INIT;
    const XmlWriters *xml = NULL;
    if (!arguments_parse(&arguments, &syntax, argc, argv, error) ||
        (arguments.values[FLAG_XML] && !(xml = xml_writers_get(error))))
        return false;
    Wanted wanted = wanted_by(arguments.values);
    bool was_read = specification_compares(arguments.words)
                        ? read_sides(&base, &session, &arguments, wanted, error)
                        : session_read(&session, &arguments, 0, &wanted, error);
    if (!was_read || !reading_open_output(&session.reading, error))
        return false;
    if (!xml)
        write_text(&session, base.op, arguments.values);
    else
        write_xml(xml, &session, &arguments);
    report_notice_missing(session.reading.profile);
    return output_finish(&session.reading.output, error);
}
