/* everprof start, stop, dump, rotate and shutdown: one call each. */
#include <stdlib.h>

#include "lib/base/units.h"
#include "tools/commands.h"
#include "tools/daemon_call.h"

static bool call_plainly(DaemonLink *link, const char *method, const Usage *usage, int argc,
                         char **argv, GError **error) {
    if (!daemon_link_parse(link, usage, NULL, argc, argv, error))
        return false;
    auto_json json_object *reply = daemon_call(link, method, NULL, error);
    return reply != NULL;
}

static int run_plain(const char *method, const Usage *usage, int argc, char **argv) {
    g_auto(DaemonLink) link = {0};
    g_autoptr(GError) error = NULL;
    return call_plainly(&link, method, usage, argc, argv, &error) ? EXIT_SUCCESS : cli_fail(error);
}

static json_object *start_parameters(char **events, uint32_t rate_hz) {
    json_object *parameters = json_object_new_object();
    if (rate_hz)
        json_object_object_add(parameters, "rate", json_object_new_int64(rate_hz));
    if (events) {
        json_object *list = json_object_new_array();
        for (; *events; events++) {
            g_autofree char *name = g_utf8_make_valid(*events, -1);
            json_object_array_add(list, json_object_new_string(name));
        }
        json_object_object_add(parameters, "events", list);
    }
    return parameters;
}

int command_start(int argc, char **argv) {
    static const Usage usage = {
        .summary = "Turns sampling on. While it is on, changes to the events or rate given.",
        .example = "sudo everprof start\n"
                   "sudo everprof start --event cycles --event instructions:u@2000003 --rate 99",
    };
    g_auto(GStrv) events = NULL;
    g_autofree char *rate = NULL;
    const GOptionEntry entries[] = {
        {"event", 'e', 0, G_OPTION_ARG_STRING_ARRAY, &events,
         "Sample NAME[@PERIOD|@RATEHz] in place of the configured events; repeatable", "EVENT"},
        {"rate", 0, 0, G_OPTION_ARG_STRING, &rate, "Samples a second per CPU, for events with no @",
         "HZ"},
        G_OPTION_ENTRY_NULL,
    };
    g_auto(DaemonLink) link = {0};
    g_autoptr(GError) error = NULL;
    uint32_t rate_hz = 0;
    if (!daemon_link_parse(&link, &usage, entries, argc, argv, &error) ||
        (rate && !rate_parse(rate, &rate_hz, &error)))
        return cli_fail(error);

    auto_json json_object *reply =
        daemon_call(&link, "Start", start_parameters(events, rate_hz), &error);
    if (!reply)
        return cli_fail(error);
    status_print_notices(json_object_object_get(reply, "status"));
    return EXIT_SUCCESS;
}

int command_stop(int argc, char **argv) {
    static const Usage usage = {
        .summary = "Turns sampling off and seals the epoch. The daemon stays.",
        .example = "sudo everprof stop",
    };
    return run_plain("Stop", &usage, argc, argv);
}

int command_dump(int argc, char **argv) {
    static const Usage usage = {
        .summary = "Returns once every sample taken so far is on disk, synced, and visible.",
        .example = "everprof dump && everprof report --since 1m",
    };
    return run_plain("Dump", &usage, argc, argv);
}

int command_rotate(int argc, char **argv) {
    static const Usage usage = {
        .summary = "Seals the epoch: what was sampled so far becomes one file per image.",
        .example = "sudo everprof rotate",
    };
    return run_plain("Rotate", &usage, argc, argv);
}

int command_shutdown(int argc, char **argv) {
    static const Usage usage = {
        .summary = "Has the daemon seal the epoch and exit, and returns once it has gone.",
        .example = "sudo everprof shutdown",
    };
    g_auto(DaemonLink) link = {0};
    g_autoptr(GError) error = NULL;
    if (!call_plainly(&link, "Shutdown", &usage, argc, argv, &error) ||
        !client_await_exit(link.client, &error))
        return cli_fail(error);
    return EXIT_SUCCESS;
}
