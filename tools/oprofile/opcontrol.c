/* opcontrol: OProfile's control of its daemon, as everprof's commands. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/daemon_call.h"
#include "tools/oprofile/commands.h"
#include "tools/oprofile/flags.h"

#define IN_CONFIG " in everprof.conf"

enum {
    FLAG_START,
    FLAG_STOP,
    FLAG_DUMP,
    FLAG_SHUTDOWN,
    FLAG_STATUS,
    FLAG_RESET,
    FLAG_SAVE,
    FLAG_LIST_EVENTS,
    FLAG_EVENT,
    FLAG_SEPARATE,
    FLAG_CALLS,
    FLAG_IMAGE,
};

static const Flag flags[MOST_FLAGS] = {
    [FLAG_START] = {"start", 's', NULL, "Turn sampling on"},
    [FLAG_STOP] = {"stop", 't', NULL, "Turn sampling off"},
    [FLAG_DUMP] = {"dump", 'd', NULL, "Put every sample so far on disk"},
    [FLAG_SHUTDOWN] = {"shutdown", 'h', NULL, "End the daemon"},
    [FLAG_STATUS] = {"status", 0, NULL, "Show what the daemon is doing"},
    [FLAG_RESET] = {"reset", 0, NULL, "Erase what is not saved"},
    [FLAG_SAVE] = {"save", 0, "NAME", "Move every sample so far to session:NAME"},
    [FLAG_LIST_EVENTS] = {"list-events", 'l', NULL, "Show what this CPU can count"},
    [FLAG_EVENT] = {"event", 'e', "EVENT,...", "NAME:COUNT[:MASK[:KERNEL[:USER]]], or default"},
    [FLAG_SEPARATE] = {"separate", 'p', "WHAT,...", "none, lib, kernel, thread, cpu or all"},
    [FLAG_CALLS] = {"callgraph", 'c', "DEPTH", "The daemon's key `stacks` decides"},
    [FLAG_IMAGE] = {"image", 'i', "PATH,...", "The daemon's key `image` decides"},
    {"init", 0, NULL, "Needs no action"},
    {"setup", 0, NULL, "Needs no action"},
    {"vmlinux", 0, "FILE", "Needs no action"},
    {"no-vmlinux", 0, NULL, "Needs no action"},
};

static const Flag refused[] = {
    {"start-daemon", 0, NULL, "use `systemctl start everprof`"},
    {"deinit", 0, NULL, "use --shutdown"},
    {"session-dir", 0, NULL, "set store" IN_CONFIG},
    {"buffer-size", 0, NULL, "set ring-memory" IN_CONFIG},
    {"cpu-buffer-size", 0, NULL, "set ring-memory" IN_CONFIG},
    {"buffer-watershed", 0, NULL, "set ring-memory" IN_CONFIG},
    {"note-table-size", 0, NULL, "set ring-memory" IN_CONFIG},
    {"kernel-range", 0, NULL, "drop it, since the kernel's symbols come from kallsyms"},
    {"xen", 0, NULL, "run everprofd in each domain"},
    {"active-domains", 0, NULL, "run everprofd in each domain"},
    {"verbose", 'V', NULL, "see `journalctl -u everprof`"},
    {0},
};

static const Syntax syntax = {
    {.summary = "Controls a running everprofd as OProfile's opcontrol controls its daemon.",
     .example = "sudo opcontrol --event=CPU_CLK_UNHALTED:2000003 --start"},
    flags,
    refused,
};

static bool is_switch(const char *field) {
    return g_str_equal(field, "0") || g_str_equal(field, "1");
}

/* NAME:COUNT[:UNITMASK[:KERNEL[:USER]]] as NAME[:UNITMASK][:u|:k]@COUNT. */
static bool translate_event(const char *text, GString *events, GError **error) {
    g_auto(GStrv) fields = g_strsplit(text, ":", -1);
    guint n = g_strv_length(fields);
    const char *mask = n > 2 ? fields[2] : "0";
    const char *kernel = n > 3 ? fields[3] : "1", *user = n > 4 ? fields[4] : "1";
    if (n < 2 || n > 5 || !*fields[0] ||
        !g_ascii_string_to_unsigned(fields[1], 10, 1, G_MAXINT64, NULL, NULL) ||
        !is_switch(kernel) || !is_switch(user) || (*kernel == '0' && *user == '0'))
        return FAIL(error, ERROR_USAGE,
                    "--event takes NAME:COUNT[:UNITMASK[:KERNEL[:USER]]], with 1 for at least one "
                    "of KERNEL and USER, not '%s'",
                    text);
    bool has_mask = !g_regex_match_simple("^(0x)?0*$", mask, G_REGEX_RAW, 0);
    if (has_mask && g_ascii_isdigit(*mask))
        return FAIL(error, ERROR_USAGE,
                    "the numeric unit mask %s is not supported; give its name, which "
                    "`opcontrol --list-events` shows",
                    mask);
    const char *modifier = *kernel == *user ? "" : *user == '1' ? ":u" : ":k";
    g_string_append_printf(events, "%s%s%s%s%s@%s", events->len ? "," : "",
                           has_mask ? fields[0] : event_from_oprofile(fields[0]),
                           has_mask ? ":" : "", has_mask ? mask : "", modifier, fields[1]);
    return true;
}

/* In everprof's form; "" for the configured ones. */
static char *translate_events(const char *text, GError **error) {
    g_auto(GStrv) items = list_split(text);
    g_autoptr(GString) events = g_string_new(NULL);
    for (char **item = items; *item; item++)
        if (!g_str_equal(*item, "default") && !translate_event(*item, events, error))
            return NULL;
    return g_strdup(events->str);
}

/* Scripts choose events in one call and start in another, and the daemon forgets them at a stop. */
static char *events_path(void) {
    return g_build_filename(g_get_user_config_dir(), "everprof", "opcontrol-events", NULL);
}

static bool remember_events(const char *events, GError **error) {
    g_autofree char *path = events_path(), *folder = g_path_get_dirname(path);
    if (!*events)
        return unlink(path) == 0 || errno == ENOENT || FAIL_ERRNO(error, "cannot remove %s", path);
    if (g_mkdir_with_parents(folder, 0700) != 0)
        return FAIL_ERRNO(error, "cannot make %s to keep the events in", folder);
    return g_file_set_contents(path, events, -1, error);
}

static char *recall_events(void) {
    g_autofree char *path = events_path();
    char *events;
    return g_file_get_contents(path, &events, NULL, NULL) ? g_strstrip(events) : g_strdup("");
}

/* The daemon's configuration is the administrator's, so these only say what decides. */
static bool explain_settings(char *const *values, GError **error) {
    static const char *const names[] = {"cpu",     "all",    "thread", "lib",
                                        "library", "kernel", "none",   NULL};
    g_auto(GStrv) items = list_split(values[FLAG_SEPARATE] ?: "");
    for (char **item = items; *item; item++) {
        if (cli_choice("--separate", *item, names, error) < 0)
            return false;
        bool all = !g_ascii_strcasecmp(*item, "all");
        if (all || !g_ascii_strcasecmp(*item, "cpu"))
            cli_notice(
                "--separate changes nothing: CPUs are kept apart if per-cpu = yes" IN_CONFIG);
        if (all || !g_ascii_strcasecmp(*item, "thread"))
            cli_notice("threads are always kept apart; `opreport tid:all` shows them");
    }
    guint64 depth = 0;
    if (values[FLAG_CALLS] &&
        !g_ascii_string_to_unsigned(values[FLAG_CALLS], 10, 0, G_MAXINT32, &depth, NULL))
        return FAIL(error, ERROR_USAGE, "--callgraph takes a depth, such as 16, not '%s'",
                    values[FLAG_CALLS]);
    if (depth)
        cli_notice("--callgraph changes nothing: stacks are taken unless stacks = none" IN_CONFIG);
    if (values[FLAG_IMAGE] && !g_str_equal(values[FLAG_IMAGE], "all"))
        cli_notice("--image changes nothing: select with `opreport PATH`, or set image" IN_CONFIG);
    return true;
}

/* `argument` may be NULL. */
static int call(int (*command)(int, char **), const char *name, const char *argument) {
    g_autofree char *first = g_strdup(name), *second = g_strdup(argument);
    return command(argument ? 2 : 1, (char *[]){first, second, NULL});
}

static int start(const char *chosen) {
    g_autofree char *events = chosen ? g_strdup(chosen) : recall_events();
    g_autofree char *flag = *events ? g_strconcat("--event=", events, NULL) : NULL;
    int status = call(command_start, "start", flag);
    if (status != EXIT_SUCCESS && flag && !chosen)
        cli_notice("an earlier opcontrol chose %s; `opcontrol --event=default` undoes that",
                   events);
    return status;
}

static int print_status(void) {
    g_auto(DaemonLink) link = {0};
    g_autoptr(GError) error = NULL;
    auto_json json_object *reply = daemon_call(&link, "Status", NULL, &error);
    if (!reply && !error_is(error, ERROR_NOT_FOUND))
        return cli_fail(error);
    if (!reply) {
        puts("Daemon not running");
        return EXIT_SUCCESS;
    }
    json_object *status = json_object_object_get(reply, "status");
    g_autofree char *store = text_printable(status_text(status, "store"));
    printf("Daemon %s: pid %" PRIu64 "\nSession-dir: %s\n",
           g_str_equal(status_text(status, "state"), "sampling") ? "running" : "paused",
           status_number(status, "pid"), store);
    for (size_t i = 0; i < status_list_length(status, "events"); i++) {
        json_object *event = status_list_item(status, "events", i);
        g_autofree char *name = text_printable(status_text(event, "name"));
        bool user_only = g_str_has_suffix(name, ":u"), kernel_only = g_str_has_suffix(name, ":k");
        int length = (int)strlen(name) - (user_only || kernel_only ? 2 : 0);
        printf("Event %zu: %.*s:%" PRIu64 ":0:%d:%d\n", i, length, name,
               status_number(event, "period"), !user_only, !kernel_only);
    }
    return EXIT_SUCCESS;
}

/* Whatever the order typed, and up to the first failure. */
static int act(char *const *values, const char *events) {
    int status = values[FLAG_LIST_EVENTS] ? call(command_events, "events", NULL) : EXIT_SUCCESS;
    if (!status && values[FLAG_STOP])
        status = call(command_stop, "stop", NULL);
    if (!status && values[FLAG_DUMP])
        status = call(command_dump, "dump", NULL);
    if (!status && values[FLAG_SAVE])
        status = call(command_save, "save", values[FLAG_SAVE]);
    if (!status && (values[FLAG_SAVE] || values[FLAG_RESET]))
        status = call(command_reset, "reset", NULL);
    if (!status && values[FLAG_START])
        status = start(events);
    if (!status && values[FLAG_SHUTDOWN])
        status = call(command_shutdown, "shutdown", NULL);
    return !status && values[FLAG_STATUS] ? print_status() : status;
}

static bool parse(Arguments *arguments, char **events, int argc, char **argv, GError **error) {
    char *const *values = arguments->values;
    if (argc < 2)
        return FAIL(error, ERROR_USAGE, "say what to do, such as --start; see `opcontrol --help`");
    if (!arguments_parse(arguments, &syntax, argc, argv, error))
        return false;
    /* `save` would take it for a flag, and --help for one succeeds without saving. */
    if (values[FLAG_SAVE] &&
        (*values[FLAG_SAVE] == '-' || g_str_equal(values[FLAG_SAVE], "current")))
        return FAIL(error, ERROR_USAGE, "'%s' cannot name a session; choose another name",
                    values[FLAG_SAVE]);
    return (!values[FLAG_EVENT] || (*events = translate_events(values[FLAG_EVENT], error))) &&
           explain_settings(values, error);
}

int command_opcontrol(int argc, char **argv) {
    g_auto(Arguments) arguments = {0};
    g_autofree char *events = NULL;
    g_autoptr(GError) error = NULL;
    if (!parse(&arguments, &events, argc, argv, &error))
        return cli_fail(error);
    int status = act(arguments.values, events);
    return status == EXIT_SUCCESS && events && !remember_events(events, &error) ? cli_fail(error)
                                                                                : status;
}
