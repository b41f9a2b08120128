#include "kernel-interface/waits/looks.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "kernel-interface/bpf/kernel_bpf.h"
#include "kernel-interface/broker/channel.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#define CATCH_UP_MS 20
#define INTERVAL_MAX_NS (10 * NS_PER_SECOND)

typedef struct {
    int channel, program_fd;
    WaitControl *control;
    bool has_ended;
    uint32_t rate_hz;
    uint64_t interval_start_ns, due_ns; /* by the clock of timers */
    uint64_t cpu_ns, cost_ns;           /* its CPU time after the last look; and a running mean */
} Looks;

WaitControl *wait_control_map(int fd) {
    void *control = mmap(NULL, sizeof(WaitControl), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return control == MAP_FAILED ? NULL : control;
}

static uint64_t timer_ns(void) {
    return (uint64_t)kernel_timer_us() * NS_PER_US;
}

static void take_order(Looks *looks) {
    LookOrder order;
    auto_fd int fd = -1;
    looks->has_ended = channel_receive(looks->channel, &order, sizeof order, &fd) != sizeof order;
    if (fd >= 0 && !looks->control)
        looks->control = wait_control_map(fd);
    looks->has_ended |= !looks->control;
    if (looks->has_ended)
        return;
    looks->rate_hz = order.rate_hz;
    if (order.begins)
        looks->interval_start_ns = looks->due_ns = timer_ns();
}

/* The program writes nothing to the iterator, so a read ends only at the last thread or a pause. */
static void iterate(Looks *looks, pid_t pid) {
    auto_fd int fd = kernel_bpf_iterate(looks->program_fd, pid);
    while (fd >= 0 && !looks->has_ended && looks->rate_hz > 0) {
        char byte = 0;
        alarm(LOOK_STALL_SECONDS);
        looks->control->call_us = kernel_timer_us();
        bool has_paused = read(fd, &byte, 1) < 0 && errno == EAGAIN;
        looks->control->call_us = 0;
        alarm(0);
        if (!has_paused)
            break;
        struct pollfd channel = {looks->channel, POLLOUT, 0};
        if (poll(&channel, 1, 0) > 0)
            channel_send(looks->channel, &byte, 1, -1);
        channel.events = POLLIN;
        if (poll(&channel, 1, CATCH_UP_MS) > 0)
            take_order(looks);
    }
}

static uint64_t choose_interval_ns(const Looks *looks) {
    uint64_t affordable_ns =
        looks->cost_ns * 100 / (LOOK_CPU_PERCENT * MIN((uint64_t)looks->rate_hz, 10));
    return MAX(NS_PER_SECOND / looks->rate_hz, MIN(affordable_ns, INTERVAL_MAX_NS));
}

static void look(Looks *looks) {
    WaitControl *control = looks->control;
    uint64_t interval_ns = control->interval_ns = choose_interval_ns(looks);
    looks->interval_start_ns = MAX(looks->interval_start_ns, timer_ns() - interval_ns);
    looks->due_ns = looks->interval_start_ns + (uint64_t)(g_random_double() * (double)interval_ns);
    looks->interval_start_ns += interval_ns;

    control->n_listed = 0;
    control->look++;
    iterate(looks, (pid_t)control->launcher);
    for (uint32_t i = 0; i < MIN(control->n_listed, WAIT_PROCESSES_MAX); i++)
        iterate(looks, (pid_t)control->listed[i]);

    uint64_t cpu_ns = kernel_cpu_time_ns(0);
    looks->cost_ns = (7 * looks->cost_ns + cpu_ns - looks->cpu_ns) / 8;
    looks->cpu_ns = cpu_ns;
}

/* A looker that had to wait for a CPU would mostly get one when a thread goes to sleep, and so see
 * too many asleep. Since Linux 6.12, it takes a short time slice to get one at once. */
static void ask_for_short_slices(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0)
        return;
    attributes.runtime_ns = 100 * NS_PER_US;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* The timeout of poll() has slack, which would put looks in step with others' timers. */
void looks_run(int channel, int program_fd) {
    prctl(PR_SET_NAME, "everprofd-look", 0, 0, 0);
    ask_for_short_slices();
    Looks looks = {channel, program_fd, .cpu_ns = kernel_cpu_time_ns(0)};
    auto_fd int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    while (timer >= 0 && !looks.has_ended) {
        uint64_t due_ns = looks.rate_hz ? looks.due_ns : 0;
        struct itimerspec due = {
            .it_value = {(time_t)(due_ns / NS_PER_SECOND), (long)(due_ns % NS_PER_SECOND)}};
        timerfd_settime(timer, TFD_TIMER_ABSTIME, &due, NULL);
        struct pollfd sources[] = {{channel, POLLIN, 0}, {timer, POLLIN, 0}};
        poll(sources, G_N_ELEMENTS(sources), -1);
        if (sources[0].revents)
            take_order(&looks);
        else if (sources[1].revents && looks.rate_hz)
            look(&looks);
    }
}
