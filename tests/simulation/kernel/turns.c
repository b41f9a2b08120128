#include "tests/simulation/kernel/turns.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/units.h"
#include "tests/simulation/kernel/folder.h"
#include "tests/simulation/kernel/rings.h"

#define TURN_MAX_US (120 * G_TIME_SPAN_SECOND)

static const char *daemon_program;
static void (*prepare_turn)(void);
static pid_t daemon_pid;
static bool frozen;

static char *read_of_thread(pid_t pid, const char *tid, const char *name) {
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%s/%s", pid, tid, name);
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? fd_read_all(fd, MIB, NULL) : NULL;
}

/* Of the real process and its descendants. `switches` gains what changes if any of them runs. */
static bool all_asleep(pid_t pid, GString *switches) {
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GPtrArray) tids = folder_list(AT_FDCWD, path, NULL);
    for (guint i = 0; tids && i < tids->len; i++) {
        g_autofree char *status = read_of_thread(pid, tids->pdata[i], "status");
        g_autofree char *children = read_of_thread(pid, tids->pdata[i], "children");
        const char *counts = status ? strstr(status, "\nvoluntary_ctxt_switches") : NULL;
        if (!counts || !children || !strstr(status, "\nState:\tS"))
            return false;
        g_string_append(switches, counts);
        for (char *at = children; g_ascii_isdigit(*at); at++)
            if (!all_asleep((pid_t)strtol(at, &at, 10), switches))
                return false;
    }
    return tids != NULL;
}

/* Returns whether it has ended, rather than stopped or gone on. */
static bool reap(int options) {
    int status;
    if (waitpid(daemon_pid, &status, options) <= 0 || WIFSTOPPED(status))
        return false;
    daemon_pid = 0;
    if (status != 0)
        die("the daemon ended with %s %d", WIFEXITED(status) ? "status" : "signal",
            WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    return true;
}

/* If none ran between two looks, there was a moment when all slept, with no message on its way. */
static bool is_at_rest(void) {
    g_autoptr(GString) first = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    return all_asleep(daemon_pid, first) && all_asleep(daemon_pid, second) &&
           g_string_equal(first, second);
}

/* The clock moves on either side, so that no record has the time of anything the daemon does. */
static void turn_begin(void) {
    machine->monotonic_ns++;
    prepare_turn();
    rings_wake();
    if (daemon_pid)
        kill(daemon_pid, SIGCONT);
}

static void turn_end(void) {
    int64_t start_us = g_get_monotonic_time();
    while (daemon_pid && !reap(WNOHANG) && !is_at_rest()) {
        int64_t waited_us = g_get_monotonic_time() - start_us;
        if (waited_us > TURN_MAX_US)
            die("the daemon does not come to rest");
        g_usleep(CLAMP(waited_us / 4, 50, 5000));
    }
    if (daemon_pid && kill(daemon_pid, SIGSTOP) == 0)
        reap(WUNTRACED);
    machine->monotonic_ns++;
}

void turn_give(void) {
    if (!daemon_pid || frozen)
        return;
    turn_begin();
    turn_end();
}

void turn_give_if_wanted(void) {
    if (rings_want_reader())
        turn_give();
}

void turn_with_shell(const char *command) {
    if (frozen)
        die("the daemon is frozen");
    turn_begin();
    int status;
    if (!g_spawn_sync(NULL, (char **)(const char *[]){"/bin/sh", "-c", command, NULL}, NULL,
                      G_SPAWN_DEFAULT, NULL, NULL, NULL, NULL, &status, NULL) ||
        status != 0)
        die("the command failed");
    turn_end();
}

void turns_end(void) {
    if (!daemon_pid)
        return;
    kill(daemon_pid, SIGTERM);
    turn_begin();
    reap(0);
    frozen = false;
}

static void kill_daemon(void) {
    if (daemon_pid && kill(daemon_pid, SIGKILL) == 0)
        waitpid(daemon_pid, NULL, 0);
}

void turns_init(const char *daemon_path, void (*prepare)(void)) {
    daemon_program = daemon_path;
    prepare_turn = prepare;
    if (!g_file_test("/proc/thread-self/children", G_FILE_TEST_EXISTS))
        die("the real kernel lacks CONFIG_PROC_CHILDREN");
    atexit(kill_daemon);
}

/* Should this program be killed, a stopped group of its own is sent SIGHUP and SIGCONT. */
static void leave_group(void *data) {
    (void)data;
    setpgid(0, 0);
}

static void run_daemon(Line *line) {
    turns_end();
    rings_reset();
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, daemon_program);
    g_strv_builder_add(builder, "--config=/dev/null");
    for (guint i = 0; i < line->n_words; i++)
        g_strv_builder_add(builder, line_word(line, i));
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    turn_begin();
    g_autoptr(GError) error = NULL;
    if (!g_spawn_async(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, leave_group, NULL, &daemon_pid,
                       &error))
        die("%s", error->message);
    turn_end();
}

static void run_freeze(G_GNUC_UNUSED Line *line) {
    turn_give();
    frozen = true;
}

static void run_turn(G_GNUC_UNUSED Line *line) {
    frozen = false;
    turn_give();
}

const Command turn_commands[] = {
    {"daemon", run_daemon},
    {"freeze", run_freeze},
    {"turn", run_turn},
    {NULL, NULL},
};
