/* everprof top: the hottest images, functions and lines, live. */
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/views/fields.h"
#include "tools/cli/commands.h"
#include "tools/cli/daemon_call.h"
#include "tools/cli/debug_servers.h"
#include "tools/cli/reading.h"
#include "tools/top/screen.h"

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary =
        "Shows the hottest images live, and descends into their functions and lines.\n"
        "With no daemon writing to the store, or with --until, it browses what is stored.\n\n"
        "Keys: arrows move, Enter descends, Esc goes back, / filters, p pauses,\n"
        "e shows the next event, q quits. Functions of runtimes are under rows such as [python];\n"
        "f switches between them and the machine code that ran.",
    .example = "everprof top\n"
               "everprof top --unit postgresql --window 1m\n"
               "everprof top --by command\n"
               "everprof top --store everprof.data",
};

typedef struct {
    Reading reading;
    DaemonLink link;
    Screen screen;
    uint64_t window_ns, interval_ns;
    bool slides; /* the range is the last window, since none was given */
} Top;

static void top_clear(Top *top) {
    screen_close(&top->screen);
    daemon_link_clear(&top->link);
    reading_clear(&top->reading);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Top, top_clear)

static bool parse(Top *top, int argc, char **argv, GError **error) {
    g_autofree char *window = NULL, *interval = NULL, *by = NULL;
    const GOptionEntry entries[] = {
        {"by", 0, 0, G_OPTION_ARG_STRING, &by,
         "Start from: image (default), unit, command, user, container or pod", "KEY"},
        {"window", 0, 0, G_OPTION_ARG_STRING, &window, "Show this much of the past (20s)", "TIME"},
        {"interval", 0, 0, G_OPTION_ARG_STRING, &interval, "Refresh this often (2s)", "TIME"},
        {"socket", 0, 0, G_OPTION_ARG_STRING, &top->link.socket, "The daemon's socket", "PATH"},
        G_OPTION_ENTRY_NULL};
    if (!reading_parse(&top->reading, &usage, entries, argc, argv, error) ||
        !duration_parse(window ?: "20s", &top->window_ns, error) ||
        !duration_parse(interval ?: "2s", &top->interval_ns, error))
        return false;
    Keys keys = {0};
    if (!keys_parse(by ?: "image", &keys, error))
        return false;
    if (keys.n > 1 || !ranking_can_start_from(keys.at[0]))
        return FAIL(error, ERROR_USAGE,
                    "top starts from one of image, unit, command, user, container and pod; for "
                    "other keys use `everprof report --by %s`",
                    by);
    top->screen.owners = keys.at[0];
    top->screen.level = screen_first_level(&top->screen);
    if (top->interval_ns < 100 * NS_PER_MS || top->interval_ns > 3600 * NS_PER_SECOND ||
        top->window_ns < top->interval_ns)
        return FAIL(error, ERROR_USAGE,
                    "--interval must be from 100ms to 1h, and --window no less");
    return (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) ||
           FAIL(error, ERROR_USAGE, "top needs a terminal; use `everprof report --since 20s`");
}

static json_object *ask_daemon(Top *top, const char *method, GError **error) {
    g_clear_pointer(&top->link.client, client_free);
    return daemon_call(&top->link, method, NULL, error);
}

static bool daemon_writes_the_store(Top *top) {
    auto_json json_object *reply = ask_daemon(top, "Status", NULL);
    for (const char *const *store = top->reading.query.selection.stores; *store; store++)
        if (status_has_store(json_object_object_get(reply, "status"), *store))
            return true;
    return false;
}

/* The range ends before the slice that the dump begins, so that it stands still during a pause. */
static void catch_up(Top *top) {
    TimeRange *range = &top->reading.query.selection.range;
    range->until_ns = g_get_real_time() * (int64_t)NS_PER_US;
    if (top->slides)
        range->since_ns = range->until_ns - (int64_t)MIN(top->window_ns, (uint64_t)range->until_ns);
    g_autoptr(GError) error = NULL;
    auto_json json_object *reply = ask_daemon(top, "Dump", &error);
    g_free(top->screen.problem);
    top->screen.problem = reply ? NULL : text_printable(error->message);
}

static bool query(Top *top, GError **error) {
    Screen *screen = &top->screen;
    g_clear_pointer(&screen->ranking, ranking_free);
    top->reading.query.functions_as_symbols = !screen->is_native;
    screen->ranking = ranking_new(&top->reading.query, screen->owners, screen->level,
                                  screen->chosen, screen->event, error);
    return screen->ranking != NULL;
}

static bool show(Top *top, GError **error) {
    Screen *screen = &top->screen;
    int64_t due_us = 0;
    for (ScreenNeed need = SCREEN_QUERY; need != SCREEN_QUIT;) {
        bool refreshes = screen->live && !screen->paused;
        if (refreshes && g_get_monotonic_time() >= due_us) {
            catch_up(top);
            need = SCREEN_QUERY;
            due_us = g_get_monotonic_time() + (int64_t)(top->interval_ns / NS_PER_US);
        }
        if (need == SCREEN_QUERY && !query(top, error))
            return false;
        int64_t wait_us = MAX(due_us - g_get_monotonic_time(), 0);
        need = screen_interact(screen, refreshes ? (int)(wait_us / 1000) + 1 : -1);
    }
    return true;
}

bool command_top(int argc, char **argv, GError **error) {
    g_auto(Top) top = {.reading = READING_INIT};
    if (!parse(&top, argc, argv, error) || !reading_choose_stores(&top.reading, error))
        return false;
    const Selection *selection = &top.reading.query.selection;
    reading_hide_idle(&top.reading);
    top.slides = selection->range.since_ns == TIME_EARLIEST;
    top.screen.is_native = selection_is_of_machine_code(selection);
    top.screen.live = selection->range.until_ns == TIME_LATEST && !selection->saved &&
                      daemon_writes_the_store(&top);
    /* What is stored will not change, so an empty selection is an error, as in a report. */
    top.reading.query.keys = (Keys)KEYS(KEY_IMAGE);
    if (!top.screen.live && !reading_run(&top.reading, error))
        return false;
    debug_servers_show_progress(false); /* it would draw over the screen */
    return screen_open(&top.screen, error) && show(&top, error);
}
