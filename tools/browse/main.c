/* everprof-browse: serves the HTML page over the whole selection, to this machine alone. */
#include <stdlib.h>

#include "tools/analysis/sources.h"
#include "tools/browse/server.h"

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary = "Serves the page of `export --format html` over the whole selection, so that any\n"
               "range can be chosen in the browser. It prints the address to open, listens on\n"
               "loopback only, and runs until Ctrl-C.",
    .example = "everprof browse\n"
               "everprof browse --store /srv/fleet --unit nginx.service\n"
               "ssh -t -L 8040:127.0.0.1:8040 web1 everprof browse --port 8040",
};

/* A mistake on the command line is told at the start, and not at each request. */
static bool check_flags(const Scope *scope, GError **error) {
    const Reading *reading = &scope->reading;
    if (reading->output_pattern)
        return FAIL(error, ERROR_USAGE,
                    "browse writes no file; use `everprof export -o %s`, or save from the page",
                    reading->output_pattern);
    for (Selector selector = 0; selector < N_SELECTORS; selector++) {
        const char *const *patterns = reading->query.selection.patterns[selector];
        g_autoptr(Filter) filter = patterns ? filter_new(selector, patterns, error) : NULL;
        if (patterns && !filter)
            return false;
    }
    reading_check_debug_dirs(reading->debug_dirs);
    g_autoptr(Sources) sources = sources_new(scope->source_dirs, scope->mappings, error);
    return sources != NULL;
}

static bool parse(Scope *scope, uint16_t *port, int argc, char **argv, GError **error) {
    g_autofree char *port_text = NULL;
    const GOptionEntry entries[] = {
        {"port", 0, 0, G_OPTION_ARG_STRING, &port_text, "Listen on this port (any free one)", "N"},
        {"source-dir", 0, 0, G_OPTION_ARG_STRING_ARRAY, &scope->source_dirs,
         "Look here first for sources", "FOLDER"},
        {"map-prefix", 0, 0, G_OPTION_ARG_STRING_ARRAY, &scope->mappings,
         "Sources that were built in OLD are in NEW", "OLD=NEW"},
        NO_INLINE_OPTION(&scope->no_inline),
        G_OPTION_ENTRY_NULL};
    if (!reading_parse(&scope->reading, &usage, entries, argc, argv, error))
        return false;
    guint64 number = 0;
    if (port_text && !g_ascii_string_to_unsigned(port_text, 10, 0, UINT16_MAX, &number, NULL))
        return FAIL(error, ERROR_USAGE, "--port takes a number up to 65535, not '%s'", port_text);
    *port = (uint16_t)number;
    return check_flags(scope, error);
}

static bool run(int argc, char **argv, GError **error) {
    g_auto(Scope) scope = {.reading = READING_INIT};
    uint16_t port = 0;
    if (!parse(&scope, &port, argc, argv, error) || !scope_settle(&scope, error))
        return false;
    g_autoptr(Server) server = server_new(&scope, port, error);
    if (!server)
        return false;
    g_autofree char *url = server_url(server);
    if (puts(url) < 0 || fflush(stdout) != 0)
        return FAIL_ERRNO(error, "cannot print the address");
    cli_notice("open that address in a browser; Ctrl-C ends this");
    return server_run(server, error);
}

int main(int argc, char **argv) {
    static char command[] = "browse";
    argv[0] = command;
    g_autoptr(GError) error = NULL;
    return cli_finish(run(argc, argv, &error) ? EXIT_SUCCESS : cli_fail(error));
}
