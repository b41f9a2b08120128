#include "tools/record/children.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "tools/cli/cli.h"

/* Returns in both processes, each with its own end of the socket. */
static bool fork_with_socket(Child *child, GError **error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return FAIL_ERRNO(error, "cannot make a socket");
    pid_t pid = fork();
    child->pid = MAX(pid, 0);
    child->fd = ends[pid == 0];
    fd_clear(&ends[pid != 0]);
    return pid >= 0 || FAIL_ERRNO(error, "cannot start a process");
}

G_GNUC_NORETURN static void run_when_released(int fd, char **argv, const Invoker *invoker,
                                              const sigset_t *mask) {
    int failure = invoker_become(invoker) ? 0 : errno;
    char byte;
    if (TEMP_FAILURE_RETRY(read(fd, &byte, 1)) != 1)
        _exit(EXIT_FAILURE);
    if (!failure) {
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(argv[0], argv);
        failure = errno;
    }
    send(fd, &failure, sizeof failure, MSG_NOSIGNAL);
    _exit(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

bool child_hold_command(Child *child, char **argv, const Invoker *invoker, const sigset_t *mask,
                        GError **error) {
    /* If fork records are lost, the collector tells the command's orphans by their parent. */
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    if (!fork_with_socket(child, error))
        return false;
    if (child->pid == 0)
        run_when_released(child->fd, argv, invoker, mask);
    return true;
}

bool child_release_command(Child *child, const char *name, GError **error) {
    int failure;
    if (send(child->fd, "", 1, MSG_NOSIGNAL) < 0)
        return FAIL(error, ERROR_FAILED, "'%s' was killed before it could start", name);
    /* An exec that succeeds closes the socket. */
    if (TEMP_FAILURE_RETRY(read(child->fd, &failure, sizeof failure)) != sizeof failure)
        return true;
    return FAIL(error, ERROR_FAILED, "cannot run '%s': %s%s", name, g_strerror(failure),
                failure == ENOENT && !strchr(name, '/') ? "; it is not in PATH, so give its path"
                                                        : "");
}

G_GNUC_NORETURN static void run_collector(int fd, char *path, char **flags, const Invoker *invoker,
                                          const sigset_t *mask) {
    GPtrArray *argv = g_ptr_array_new();
    g_ptr_array_add(argv, path);
    g_ptr_array_add(argv, g_strdup_printf("--control-fd=%d", fd));
    do
        g_ptr_array_add(argv, *flags);
    while (*flags++);
    if (invoker_leave(invoker) && setpgid(0, 0) == 0 && fcntl(fd, F_SETFD, 0) == 0 &&
        sigprocmask(SIG_SETMASK, mask, NULL) == 0)
        execv(path, (char **)argv->pdata);
    cli_notice("cannot run %s: %s", path, g_strerror(errno));
    _exit(EXIT_FAILURE);
}

bool child_start_collector(Child *child, char **flags, const Invoker *invoker, const sigset_t *mask,
                           GError **error) {
    g_autofree char *path = cli_find_program("everprofd", "sbin", error);
    if (!path || !fork_with_socket(child, error))
        return false;
    if (child->pid == 0)
        run_collector(child->fd, path, flags, invoker, mask);
    return true;
}

static void collect_status(Child *child, int options) {
    int status;
    if (child->pid == 0 || TEMP_FAILURE_RETRY(waitpid(child->pid, &status, options)) <= 0)
        return;
    child->status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
    child->pid = 0;
}

bool child_poll(Child *child) {
    collect_status(child, WNOHANG);
    return child->pid == 0;
}

void children_reap_orphans(Child *command, Child *collector) {
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid == 0)
            return;
        collect_status(info.si_pid == command->pid     ? command
                       : info.si_pid == collector->pid ? collector
                                                       : &(Child){.pid = info.si_pid},
                       0);
    }
}

void child_reap(Child *child) {
    fd_clear(&child->fd);
    collect_status(child, 0);
}
