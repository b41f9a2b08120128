/* everprof record: runs a private collector around one command, or for a while. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/units.h"
#include "lib/control/paths.h"
#include "tools/cli/commands.h"
#include "tools/cli/daemon_call.h"
#include "tools/record/children.h"
#include "tools/record/target.h"

#define RECORD_RATE "997"
#define RECORD_WAITS "49"
#define PROGRESS_WIDTH 48
#define COLLECTOR_TIMEOUT_NS (300 * NS_PER_SECOND)

/* The settings of everprofd that make sense here. It checks their values itself. */
static const struct {
    const char *name, *placeholder, *help;
    char letter;
} settings[] = {
    {"event", "EVENT", "Sample NAME[@PERIOD|@RATEHz]; repeatable (cycles, else cpu-clock)", 'e'},
    {"count", "EVENT", "Count EVENT exactly, for `everprof stat`; repeatable (@cpu; or none)", 0},
    {"rate", "HZ", "Samples a second, for events with no @ (" RECORD_RATE ")", 0},
    {"waits", "HZ", "Looks a second at threads that are not running (" RECORD_WAITS ")", 0},
    {"stacks", "MODE", "Call stacks: unwind, fp (frame pointers) or none", 0},
    {"stack-size", "SIZE", "The most of a stack that a sample copies, for unwind", 0},
    {"ring-memory", "SIZE", "Cap on all the kernel's rings together", 0},
    {"arguments", "WHICH", "What is kept of a command line: none, script or all", 0},
    {"runtimes", "WHICH", "Name functions of: all, none, or some of python,ruby,php,java,node", 0},
    {"per-cpu", NULL, "Keep each CPU's samples apart", 0},
    {"image", "GLOB", "Keep detail only for these images; repeatable", 0},
    {"app", "GLOB", "Keep detail only for these programs; repeatable", 0},
    {"cgroup", "GLOB", "Keep detail only for these cgroups; repeatable", 0},
    {"slice", "TIME", "Time resolution", 0},
    {"rotate", "TIME", "Seal an epoch at this age", 0},
    {"rotate-size", "SIZE", "Seal an epoch at this size", 0},
    {"fold-age", "TIME", "Merge older epochs into minutes", 0},
    {"max-age", "TIME", "Delete epochs older than this", 0},
    {"max-size", "SIZE", "Cap on the whole store", 0},
};
#define SETTINGS G_N_ELEMENTS(settings)

typedef struct {
    char *store, *duration;
    gboolean all, append;
    char **values[SETTINGS];
    gboolean switches[SETTINGS];
    uint64_t duration_ns; /* 0 for no limit */
    char **command;       /* borrowed; or NULL */
} Options;

typedef struct {
    Invoker invoker;
    Target target;
    Child command, collector;
    Client *client;
    sigset_t watched, original_mask;
    bool ignores_interrupt;
} Recording;

static void options_clear(Options *options) {
    g_free(options->store);
    g_free(options->duration);
    for (size_t i = 0; i < SETTINGS; i++)
        g_strfreev(options->values[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

static bool options_parse(Options *options, int argc, char **argv, GError **error) {
    static const Usage usage = {
        .arguments = "[--] [COMMAND [ARGUMENT...]]",
        .summary = "Samples COMMAND and its descendants, or the whole machine, into a store of its "
                   "own.\nNeeds no daemon. Keeps the run before as STORE.old, and exits with "
                   "COMMAND's status.",
        .example = "everprof record -- make -j8\nsudo everprof record --duration 10s",
        .runs_command = true,
    };
    const GOptionEntry own[] = {
        {"store", 0, 0, G_OPTION_ARG_STRING, &options->store,
         "Where the samples go (./" RECORD_STORE ")", "FOLDER"},
        {"append", 0, 0, G_OPTION_ARG_NONE, &options->append, "Add to the store", NULL},
        {"all", 'a', 0, G_OPTION_ARG_NONE, &options->all,
         "Sample the whole machine, as with no COMMAND", NULL},
        {"duration", 0, 0, G_OPTION_ARG_STRING, &options->duration,
         "End after this long, and send COMMAND SIGTERM", "TIME"},
        G_OPTION_ENTRY_NULL,
    };
    GOptionEntry passed[SETTINGS + 1] = {0};
    for (size_t i = 0; i < SETTINGS; i++)
        passed[i] = (GOptionEntry){
            .long_name = settings[i].name,
            .short_name = settings[i].letter,
            .arg = settings[i].placeholder ? G_OPTION_ARG_STRING_ARRAY : G_OPTION_ARG_NONE,
            .arg_data =
                settings[i].placeholder ? (void *)&options->values[i] : &options->switches[i],
            .description = settings[i].help,
            .arg_description = settings[i].placeholder,
        };
    if (!cli_parse_tables(&usage, (const GOptionEntry *const[]){own, passed, NULL}, &argc, argv,
                          error))
        return false;
    options->command = argc > 1 ? argv + 1 : NULL;
    if (!options->store)
        options->store = g_strdup(RECORD_STORE);
    return !options->duration || (duration_parse(options->duration, &options->duration_ns, error) &&
                                  (options->duration_ns > 0 ||
                                   FAIL(error, ERROR_USAGE, "--duration must be more than 0")));
}

static char **collector_flags(const Options *options, const Recording *recording) {
    GPtrArray *flags = g_ptr_array_new();
    g_ptr_array_add(flags, g_strdup("--paused"));
    g_ptr_array_add(flags, g_strdup("--rate=" RECORD_RATE));
    g_ptr_array_add(flags, g_strdup("--waits=" RECORD_WAITS));
    g_ptr_array_add(flags, g_strdup_printf("--store=%s", recording->target.folder));
    g_ptr_array_add(
        flags, g_strdup_printf("--owner=%u:%u", recording->invoker.uid, recording->invoker.gid));
    if (options->command && !options->all)
        g_ptr_array_add(flags, g_strdup_printf("--follow=%d", recording->command.pid));
    for (size_t i = 0; i < SETTINGS; i++) {
        if (options->switches[i])
            g_ptr_array_add(flags, g_strdup_printf("--%s", settings[i].name));
        for (char **value = options->values[i]; value && *value; value++)
            g_ptr_array_add(flags, g_strdup_printf("--%s=%s", settings[i].name, *value));
    }
    g_ptr_array_add(flags, NULL);
    return (char **)g_ptr_array_free(flags, FALSE);
}

static bool is_ignored(int number) {
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* A shell starts background jobs with SIGINT ignored, and scripts still end them with it. */
static void watch_signals(Recording *recording) {
    signal(SIGCHLD, SIG_DFL);
    recording->ignores_interrupt = is_ignored(SIGINT);
    sigemptyset(&recording->watched);
    sigaddset(&recording->watched, SIGCHLD);
    sigaddset(&recording->watched, SIGINT);
    sigaddset(&recording->watched, SIGTERM);
    if (!is_ignored(SIGHUP))
        sigaddset(&recording->watched, SIGHUP);
    if (!is_ignored(SIGQUIT))
        sigaddset(&recording->watched, SIGQUIT);
    sigprocmask(SIG_BLOCK, &recording->watched, &recording->original_mask);
}

/* Waits for a watched signal, and sees that the command hears of it. Returns the signal if it asks
 * us to end, and otherwise 0. */
static int relay_signal(Recording *recording, const struct timespec *timeout) {
    siginfo_t info;
    int number = sigtimedwait(&recording->watched, &info, timeout);
    if (number == SIGCHLD)
        children_reap_orphans(&recording->command, &recording->collector);
    if (number < 0 || number == SIGCHLD)
        return 0;
    /* The terminal signals the whole process group, and so the command too. */
    bool from_terminal = info.si_code == SI_KERNEL && number != SIGHUP;
    bool unheard = number == SIGINT && recording->ignores_interrupt;
    if (from_terminal)
        return unheard ? 0 : number;
    if (recording->command.pid)
        kill(recording->command.pid, unheard ? SIGTERM : number);
    return number;
}

static void end_collector(Recording *recording, const GError *failure) {
    g_clear_pointer(&recording->client, client_free);
    if (error_is(failure, ERROR_BUSY) && recording->collector.pid)
        kill(recording->collector.pid, SIGKILL);
    child_reap(&recording->collector);
}

/* Returns the exit status. A collector that exits by itself has already said why. */
static int fail_with_collector(Recording *recording, const GError *error) {
    end_collector(recording, error);
    int status = recording->collector.status;
    if (!error_is(error, ERROR_CHANGED))
        return cli_fail(error);
    if (status != EXIT_FAILURE && status != EXIT_USAGE)
        cli_notice("the collector ended early, with status %d", status);
    return status == EXIT_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}

static bool start_children(Recording *recording, const Options *options, GError **error) {
    if (options->command &&
        !child_hold_command(&recording->command, options->command, &recording->invoker,
                            &recording->original_mask, error))
        return false;
    g_auto(GStrv) flags = collector_flags(options, recording);
    if (!child_start_collector(&recording->collector, flags, &recording->invoker,
                               &recording->original_mask, error))
        return false;
    recording->client = client_new(g_steal_fd(&recording->collector.fd), COLLECTOR_TIMEOUT_NS);
    return true;
}

/* Returns 0 once sampling is on and the command runs, and otherwise the exit status. */
static int begin(Recording *recording, const Options *options) {
    g_autoptr(GError) error = NULL;
    if (!invoker_assume(&recording->invoker, &error) ||
        !target_prepare(&recording->target, options->store, options->append, &error) ||
        !start_children(recording, options, &error))
        return cli_fail(error);
    auto_json json_object *reply = client_call(recording->client, "Start", NULL, &error);
    if (!reply)
        return fail_with_collector(recording, error);
    status_print_notices(json_object_object_get(reply, "status"));

    int interruption = relay_signal(recording, &(struct timespec){0});
    if (interruption)
        return EXIT_SIGNAL_BASE + interruption;
    if (options->command &&
        !child_release_command(&recording->command, options->command[0], &error)) {
        cli_fail(error);
        child_reap(&recording->command);
        return recording->command.status;
    }
    if (!target_commit(&recording->target, &error))
        cli_warning("%s", error->message);
    return 0;
}

static void show_progress(const Options *options, gint64 passed_us) {
    g_autofree char *whole = duration_format(options->duration_ns);
    fprintf(stderr, "\reverprof: recording, %" G_GINT64_FORMAT "s%s%s ", passed_us / G_USEC_PER_SEC,
            options->duration ? " of " : "", options->duration ? whole : "");
}

/* Returns whether the time ran out. */
static bool await_end(Recording *recording, const Options *options) {
    if (!options->command && !options->duration)
        cli_notice("recording the whole machine; press Ctrl-C to end");
    /* A command has the terminal to itself. */
    bool shows_progress = !options->command && isatty(STDERR_FILENO), timed_out = false;
    gint64 start_us = g_get_monotonic_time();
    gint64 limit_us = options->duration ? (gint64)(options->duration_ns / NS_PER_US) : G_MAXINT64;
    while (!child_poll(&recording->collector) &&
           !(options->command && child_poll(&recording->command))) {
        gint64 passed_us = g_get_monotonic_time() - start_us;
        timed_out = passed_us >= limit_us;
        if (timed_out)
            break;
        if (shows_progress)
            show_progress(options, passed_us);
        gint64 wait_us = MIN(limit_us - passed_us, G_USEC_PER_SEC);
        struct timespec wait = {wait_us / G_USEC_PER_SEC, wait_us % G_USEC_PER_SEC * 1000};
        if (relay_signal(recording, &wait))
            break;
    }
    if (shows_progress)
        fprintf(stderr, "\r%*s\r", PROGRESS_WIDTH, "");
    return timed_out;
}

static void print_summary(const Target *target, const char *typed, json_object *status) {
    const char *store = g_str_equal(target->folder, target->store) ? typed : target->folder;
    const char *variable = getenv(STORE_VARIABLE);
    bool is_default = g_str_equal(store, RECORD_STORE) && !(variable && *variable);
    bool is_plain = g_regex_match_simple("^[A-Za-z0-9_./+-]+$", store, G_REGEX_RAW, 0);
    g_autofree char *word = is_plain ? g_strdup(store) : g_shell_quote(store);
    uint64_t samples = status_number(status, "samples"), lost = status_number(status, "lost");
    g_autofree char *loss = g_strdup_printf(" (%" PRIu64 " more were lost)", lost);
    cli_notice("recorded %" PRIu64 " sample%s%s in %s; next: everprof report%s%s", samples,
               samples == 1 ? "" : "s", lost ? loss : "", word, is_default ? "" : " --store ",
               is_default ? "" : word);
}

static bool finish(Recording *recording, const Options *options) {
    g_autoptr(GError) error = NULL;
    auto_json json_object *reply = client_call(recording->client, "Shutdown", NULL, &error);
    if (!reply) {
        fail_with_collector(recording, error);
        cli_notice("the recording in %s is incomplete", recording->target.folder);
        return false;
    }
    end_collector(recording, NULL);
    print_summary(&recording->target, options->store, json_object_object_get(reply, "status"));
    return true;
}

/* A command that ended because the time ran out has not failed. */
static int await_command(Recording *recording, bool timed_out) {
    bool cut_short = timed_out && !child_poll(&recording->command);
    if (cut_short)
        kill(recording->command.pid, SIGTERM);
    while (!child_poll(&recording->command))
        relay_signal(recording, NULL);
    int status = recording->command.status;
    return cut_short && status == EXIT_SIGNAL_BASE + SIGTERM ? EXIT_SUCCESS : status;
}

static int run(Recording *recording, const Options *options) {
    int status = begin(recording, options);
    if (status != 0)
        return status;
    bool timed_out = await_end(recording, options);
    bool saved = finish(recording, options);
    status = await_command(recording, timed_out);
    return status == EXIT_SUCCESS && !saved ? EXIT_FAILURE : status;
}

int command_record(int argc, char **argv) {
    g_auto(Options) options = {0};
    g_autoptr(GError) error = NULL;
    if (!options_parse(&options, argc, argv, &error))
        return cli_fail(error);

    Recording recording = {.target = TARGET_INIT, .command = CHILD_INIT, .collector = CHILD_INIT};
    watch_signals(&recording);
    int status = run(&recording, &options);
    child_reap(&recording.command);
    end_collector(&recording, NULL);
    target_clear(&recording.target);
    invoker_leave(&recording.invoker);
    return status;
}
