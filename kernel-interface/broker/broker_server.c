/* The broker's processes. With privileged_*.c, this is all the code that runs with
 * a capability once the daemon is up. It trusts nothing that it is sent. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/broker/channel.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

#define RING_MAX_BYTES (64u << 20)

static volatile sig_atomic_t n_children;

static void reap(int signal_number) {
    (void)signal_number;
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        n_children--;
    errno = saved;
}

static int refuse(int number) {
    errno = number;
    return -1;
}

static int compare_fds(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

/* Leaves a new process the standard streams and `kept` alone, so that it holds no lock, socket or
 * channel of another's. */
static void begin_process(const char *name, int *kept, size_t n_kept) {
    prctl(PR_SET_NAME, name, 0, 0, 0);
    qsort(kept, n_kept, sizeof *kept, compare_fds);
    int from = STDERR_FILENO + 1;
    for (size_t i = 0; i < n_kept; i++) {
        for (; from < kept[i]; from++)
            close(from);
        from = MAX(from, kept[i] + 1);
    }
    closefrom(from);
}

/* A descriptor that comes with the request is dropped if `fd` is NULL. */
static bool receive(int channel, BrokerRequest *request, int *fd) {
    ssize_t size = channel_receive(channel, request, sizeof *request, fd);
    if (size != sizeof *request)
        request->ask = 0;
    return size > 0;
}

/* Takes `fd`, or reports errno if it is -1. */
static void answer(int channel, BrokerReply *reply, int fd) {
    reply->error = fd < 0 ? errno : 0;
    channel_send(channel, reply, sizeof *reply, fd);
    fd_clear(&fd);
}

static int open_for_worker(const WorkerRecipe *recipe, BrokerRequest *request, BrokerReply *reply) {
    switch (request->ask) {
    case ASK_KALLSYMS:
        return kernel_open("/proc/kallsyms", O_RDONLY);
    case ASK_MODULES:
        return kernel_open("/proc/modules", O_RDONLY);
    case ASK_BPF_FUNCTIONS:
        return privileged_list_bpf_functions();
    case ASK_MAPS:
        return privileged_open_maps(request->tid, &reply->process);
    case ASK_JOB_RANK:
        errno = privileged_read_job_rank(request->tid, &reply->job_rank);
        return -1;
    case ASK_JIT_MAP:
        return privileged_open_jit_map(request->jit.tid, request->jit.number);
    case ASK_JITDUMP:
        request->file.path[sizeof request->file.path - 1] = '\0';
        return privileged_open_jitdump(&request->file);
    case ASK_MEMORY:
        return privileged_open_memory(request->tid, recipe->runtimes);
    case ASK_CONTAINER_FILE:
        return privileged_open_container_file(&request->container);
    case ASK_MAPPED_FILE:
        request->file.path[sizeof request->file.path - 1] = '\0';
        return privileged_open_mapped_file(&request->file, &reply->origin);
    default:
        return refuse(EOPNOTSUPP);
    }
}

/* The alarm's default action ends this process, even in most waits for a dead file server. */
static G_NORETURN void run_opener(const WorkerRecipe *recipe, int channel) {
    begin_process("everprofd-open", &channel, 1);
    for (BrokerRequest request; receive(channel, &request, NULL);) {
        BrokerReply reply;
        memset(&reply, 0, sizeof reply);
        alarm(BROKER_DEADLINE_SECONDS);
        answer(channel, &reply, open_for_worker(recipe, &request, &reply));
        alarm(0);
    }
    _exit(0);
}

static G_NORETURN void run_worker(const WorkerRecipe *recipe, int channel, Broker opener) {
    begin_process("everprofd-work", (int[]){channel, opener.fd, recipe->kept_fd}, 3);
    if (!privilege_drop(&recipe->account, NULL))
        _exit(1);
    recipe->run(channel, &opener, recipe->kept_fd);
    _exit(0);
}

static pid_t fork_counted(void) {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    pid_t pid = fork();
    n_children += pid > 0;
    sigprocmask(SIG_UNBLOCK, &child_signal, NULL);
    return pid;
}

static int start_worker(const WorkerRecipe *recipe, pid_t pids[2]) {
    if (n_children + 2 > 2 * BROKER_WORKERS_MAX)
        return refuse(EAGAIN);
    int jobs[2] = {-1, -1}, opens[2] = {-1, -1};
    bool started = channel_pair(jobs) && channel_pair(opens);
    if (started && (pids[1] = fork_counted()) == 0)
        run_opener(recipe, opens[1]);
    started = started && pids[1] > 0;
    if (started && (pids[0] = fork_counted()) == 0)
        run_worker(recipe, jobs[1], (Broker){opens[0], pids[1]});
    if (!started || pids[0] < 0)
        fd_clear(&jobs[0]);
    fd_clear(&jobs[1]);
    fd_clear(&opens[0]);
    fd_clear(&opens[1]);
    return jobs[0];
}

typedef struct {
    void *memory;
    size_t size;
} HeldRing;

/* The kernel charges a ring to the process that maps it first, and credits the one that unmaps it
 * last. A broker under the limit would thus use up its allowance for good. One that may not sample
 * the kernel has its capabilities in a user namespace at most, where they lift no limit. */
static bool may_lock_freely(const PerfRequest *request) {
    return (privilege_capabilities() >> CAP_IPC_LOCK & 1) && !(request->flags & PERF_USER_ONLY);
}

static int open_perf(PerfRequest *request, int leader, HeldRing *held) {
    request->name[sizeof request->name - 1] = '\0';
    if (request->ring_bytes > RING_MAX_BYTES)
        return refuse(EINVAL);
    auto_fd int fd = privileged_open_perf(request, leader);
    if (fd >= 0 && request->ring_bytes > 0 && may_lock_freely(request)) {
        held->size = request->ring_bytes + (size_t)getpagesize();
        held->memory = kernel_perf_map(fd, held->size);
        if (!held->memory)
            return refuse(ENOMEM);
    }
    return g_steal_fd(&fd);
}

static G_NORETURN void run_broker(int channel, const WorkerRecipe *recipe) {
    begin_process("everprofd-brkr", (int[]){channel, recipe->kept_fd}, 2);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    /* Signals to the whole group are the collector's to act on; it needs us until it has sealed. */
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGALRM, SIG_DFL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap, .sa_flags = SA_RESTART}, NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    HeldRing held = {0};
    int leader = -1;
    for (BrokerRequest request; receive(channel, &request, &leader); fd_clear(&leader)) {
        if (held.memory)
            munmap(g_steal_pointer(&held.memory), held.size);
        BrokerReply reply;
        memset(&reply, 0, sizeof reply);
        answer(channel, &reply,
               request.ask == ASK_PERF ? open_perf(&request.perf, leader, &held)
               : request.ask == ASK_HELPER
                   ? privileged_open_helper(request.helper_file, &reply.refusal)
               : request.ask == ASK_WORKER ? start_worker(recipe, reply.pids)
                                           : refuse(EOPNOTSUPP));
    }
    /* Reaped workers count toward the daemon's CPU time, but a stuck one is not waited for. */
    for (int waits = 0; n_children > 0 && waits < 20; waits++)
        usleep(5000);
    _exit(0);
}

bool broker_start(Broker *broker, const WorkerRecipe *recipe, GError **error) {
    int channel[2];
    if (!channel_pair(channel))
        return FAIL_ERRNO(error, "cannot start the broker");
    *broker = (Broker){.fd = channel[0], .pid = fork()};
    if (broker->pid == 0)
        run_broker(channel[1], recipe);
    fd_clear(&channel[1]);
    if (broker->pid < 0)
        fd_clear(&broker->fd);
    return broker->pid > 0 || FAIL_ERRNO(error, "cannot start the broker");
}

void broker_stop(Broker *broker) {
    fd_clear(&broker->fd);
    if (broker->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(broker->pid, NULL, 0));
    broker->pid = 0;
}
