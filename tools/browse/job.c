#include "tools/browse/job.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/browse/answers.h"

/* A job that fails exits with this plus its ErrorCode, and leaves the message as its answer. */
#define EXIT_FIRST_ERROR 64
#define MOST_MESSAGE_BYTES 4096
#define LEAST_MEMORY_BYTES GIB
#define MOST_MEMORY_BYTES (8 * GIB)

/* Present in a program that is linked with AddressSanitizer, which reserves terabytes. */
extern void __asan_handle_no_return(void) __attribute__((weak)); /* NOLINT: the name is not ours */

static uint64_t memory_cap_bytes(void) {
    uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_DATA, &limit);
    return MIN(limit.rlim_cur, CLAMP(machine / 4, LEAST_MEMORY_BYTES, MOST_MEMORY_BYTES));
}

/* If several jobs fill the machine together, the kernel is to end those first. */
static void limit_memory(void) {
    rlim_t bytes = memory_cap_bytes();
    if (!__asan_handle_no_return)
        setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (score) {
        fputs("1000", score);
        fclose(score);
    }
}

/* Leaves the answer as stdout, and none of the server's sockets. Notices are dropped, since the
 * page has its own. */
static bool detach(int answer_fd, pid_t server) {
    sigset_t none;
    sigemptyset(&none);
    int null_fd = open("/dev/null", O_WRONLY);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != server || null_fd < 0 ||
        dup2(answer_fd, STDOUT_FILENO) < 0 || dup2(null_fd, STDERR_FILENO) < 0)
        return false;
    closefrom(STDERR_FILENO + 1);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

static int answer(Scope *scope, const Request *request) {
    limit_memory();
    g_autoptr(GError) error = NULL;
    if (answer_write(scope, request, stdout, &error))
        return fflush(stdout) == 0 && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
    rewind(stdout);
    if (ftruncate(STDOUT_FILENO, 0) < 0 || fputs(error->message, stdout) < 0 || fflush(stdout))
        return EXIT_FAILURE;
    return EXIT_FIRST_ERROR + (error->domain == EVERPROF_ERROR ? error->code : ERROR_FAILED);
}

bool job_start(Job *job, Scope *scope, const Request *request, GError **error) {
    pid_t server = getpid();
    job->answer_fd = memfd_create("answer", MFD_CLOEXEC);
    pid_t pid = job->answer_fd < 0 ? -1 : fork();
    if (pid < 0)
        return FAIL_ERRNO(error, "cannot start a query");
    if (pid == 0)
        _exit(detach(job->answer_fd, server) ? answer(scope, request) : EXIT_FAILURE);
    job->pid = pid;
    return true;
}

bool job_has_ended(Job *job, GError **failure) {
    int status;
    if (waitpid(job->pid, &status, WNOHANG) != job->pid)
        return false;
    job->pid = 0;
    if (WIFSIGNALED(status)) {
        g_autofree char *cap = size_format(memory_cap_bytes());
        error_set(failure, ERROR_FAILED,
                  "the query ended on a signal (%s); if it needed more than its %s of memory, "
                  "choose a shorter range",
                  g_strsignal(WTERMSIG(status)), cap);
    } else if (WEXITSTATUS(status) >= EXIT_FIRST_ERROR) {
        char message[MOST_MESSAGE_BYTES];
        ssize_t size = pread(job->answer_fd, message, sizeof message, 0);
        error_set(failure, WEXITSTATUS(status) - EXIT_FIRST_ERROR, "%.*s", (int)MAX(size, 0),
                  message);
    } else if (WEXITSTATUS(status) != EXIT_SUCCESS) {
        error_set(failure, ERROR_FAILED, "the query could not write its answer");
    }
    return true;
}

void job_clear(Job *job) {
    if (job->pid > 0 && kill(job->pid, SIGKILL) == 0)
        waitpid(job->pid, NULL, 0);
    job->pid = 0;
    fd_clear(&job->answer_fd);
}
