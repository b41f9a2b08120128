/* The commands that are one call to the daemon each. */
#include <stdlib.h>

#include "lib/base/times.h"
#include "lib/base/units.h"
#include "lib/store/saved.h"
#include "tools/cli/commands.h"
#include "tools/cli/daemon_call.h"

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

int command_reload(int argc, char **argv) {
    static const Usage usage = {
        .summary = "Has the daemon reread its configuration. On an error the old one stays.",
        .example = "sudo everprof reload",
    };
    g_auto(DaemonLink) link = {0};
    g_autoptr(GError) error = NULL;
    auto_json json_object *reply = daemon_link_parse(&link, &usage, NULL, argc, argv, &error)
                                       ? daemon_call(&link, "Reload", NULL, &error)
                                       : NULL;
    for (size_t i = 0; i < status_list_length(reply, "need_restart"); i++)
        cli_notice("the new %s takes effect when the daemon is restarted",
                   json_object_get_string(status_list_item(reply, "need_restart", i)));
    return reply ? EXIT_SUCCESS : cli_fail(error);
}

static void add_time(json_object *parameters, const char *key, int64_t ns) {
    g_autofree char *text = ns == TIME_EARLIEST || ns == TIME_LATEST ? NULL : time_format_utc(ns);
    if (text)
        json_object_object_add(parameters, key, json_object_new_string(text));
}

static bool call_with_name(DaemonLink *link, const char *method, char **arguments, TimeRange range,
                           GError **error) {
    if (g_strv_length(arguments) != 1)
        return FAIL(error, ERROR_USAGE, "give one name, as in `everprof %s outage`", arguments[-1]);
    if (!saved_check_name(arguments[0], error))
        return false;
    json_object *parameters = json_object_new_object();
    json_object_object_add(parameters, "name", json_object_new_string(arguments[0]));
    add_time(parameters, "since", range.since_ns);
    add_time(parameters, "until", range.until_ns);
    auto_json json_object *reply = daemon_call(link, method, parameters, error);
    return reply != NULL;
}

int command_save(int argc, char **argv) {
    static const Usage usage = {
        .arguments = "NAME",
        .summary = "Keeps a range of time, or all so far, from thinning and removal.",
        .example = "sudo everprof save outage --since 'yesterday 03:00' --until 03:30\n"
                   "everprof report --saved outage",
    };
    g_autofree char *since = NULL;
    g_autofree char *until = NULL;
    const GOptionEntry entries[] = {
        {"since", 0, 0, G_OPTION_ARG_STRING, &since, "From 10m, 14:05, 'yesterday 03:10' or a date",
         "TIME"},
        {"until", 0, 0, G_OPTION_ARG_STRING, &until, "Up to that time", "TIME"},
        G_OPTION_ENTRY_NULL,
    };
    g_auto(DaemonLink) link = {0};
    g_autoptr(GError) error = NULL;
    TimeRange range;
    bool saved =
        daemon_link_parse(&link, &usage, entries, argc, argv, &error) &&
        time_range_parse(since, until, g_get_real_time() * (int64_t)NS_PER_US, &range, &error) &&
        call_with_name(&link, "Save", argv + 1, range, &error);
    return saved ? EXIT_SUCCESS : cli_fail(error);
}

int command_forget(int argc, char **argv) {
    static const Usage usage = {
        .arguments = "NAME",
        .summary = "Gives up a saved range.",
        .example = "sudo everprof forget outage",
    };
    g_auto(DaemonLink) link = {0};
    g_autoptr(GError) error = NULL;
    bool forgotten =
        daemon_link_parse(&link, &usage, NULL, argc, argv, &error) &&
        call_with_name(&link, "Forget", argv + 1, (TimeRange){TIME_EARLIEST, TIME_LATEST}, &error);
    return forgotten ? EXIT_SUCCESS : cli_fail(error);
}

int command_reset(int argc, char **argv) {
    static const Usage usage = {
        .summary = "Erases every sample so far that no saved range holds. Sampling goes on.",
        .example = "sudo everprof reset && make && everprof dump && everprof report",
    };
    return run_plain("Reset", &usage, argc, argv);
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
