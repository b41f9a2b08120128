#include "daemon/waits/looker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/log/log.h"
#include "daemon/workers/jobs.h"
#include "kernel-interface/bpf/kernel_bpf.h"
#include "kernel-interface/broker/channel.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/processes/procfs.h"
#include "kernel-interface/sampling/sampler_helper.h"
#include "kernel-interface/waits/looks.h"
#include "lib/base/files.h"

#define RESTART_US G_TIME_SPAN_SECOND
#define STUCK_US (2 * G_TIME_SPAN_SECOND * LOOK_STALL_SECONDS)
#define STUCK_LOOKERS_MAX 3

struct Looker {
    sd_event *loop;
    const Broker *broker;
    const Config *config;
    void (*drain)(void *data);
    void *data;

    int program_fd, control_fd;
    WaitControl *control;
    WaitRing *ring;
    uint32_t rate_hz;

    int channel;
    sd_event_source *source;
    pid_t pid;
    int64_t started_us;
    GArray *stuck; /* int: the channels of those that were given up */
};

static void close_channel(Looker *self) {
    self->source = sd_event_source_disable_unref(self->source);
    fd_clear(&self->channel);
    self->pid = 0;
}

static void send_order(const Looker *self, bool begins, int fd) {
    LookOrder order = {self->rate_hz, begins};
    if (self->channel >= 0)
        channel_send(self->channel, &order, sizeof order, fd);
}

static int on_channel(G_GNUC_UNUSED sd_event_source *source, int channel,
                      G_GNUC_UNUSED uint32_t events, void *data) {
    Looker *self = data;
    char byte;
    if (channel_receive(channel, &byte, 1, NULL) > 0) {
        self->drain(self->data);
        send_order(self, false, -1);
        return 0;
    }
    log_line(LOG_WARNING, "the process that looks at waiting threads has ended, as it does when a "
                          "thread's memory cannot be read in time; another takes its place");
    close_channel(self);
    looker_poll(self);
    return 0;
}

static void start_process(Looker *self) {
    pid_t pids[2];
    g_autofree Job *job = g_new0(Job, 1);
    job->type = JOB_LOOK;
    self->started_us = kernel_timer_us();
    self->control->call_us = 0;
    self->channel = broker_start_worker(self->broker, pids);
    if (self->channel < 0 || !channel_send(self->channel, job, job_size(job), self->program_fd) ||
        fcntl(self->channel, F_SETFL, O_NONBLOCK) < 0 ||
        sd_event_add_io(self->loop, &self->source, self->channel, EPOLLIN, on_channel, self) < 0) {
        close_channel(self);
        return;
    }
    self->pid = pids[0];
    send_order(self, true, self->control_fd);
}

/* Not even its alarm ends one that waits for an answer from FUSE. */
static void give_up_if_stuck(Looker *self) {
    int64_t call_us = self->control->call_us;
    if (self->channel < 0 || !call_us || kernel_timer_us() < call_us + STUCK_US)
        return;
    for (guint i = self->stuck->len; i > 0; i--)
        if (poll(&(struct pollfd){g_array_index(self->stuck, int, i - 1), POLLRDHUP, 0}, 1, 0) > 0)
            g_array_remove_index_fast(self->stuck, i - 1);
    if (self->stuck->len == STUCK_LOOKERS_MAX)
        return;
    log_line(LOG_WARNING, "the process that looks at waiting threads is stuck in a thread's "
                          "memory; another takes its place");
    g_array_append_vals(self->stuck, &(int){g_steal_fd(&self->channel)}, 1);
    close_channel(self);
}

static void close_stuck(void *channel) {
    fd_clear(channel);
}

void looker_poll(Looker *self) {
    give_up_if_stuck(self);
    if (self->rate_hz && self->channel < 0 && kernel_timer_us() >= self->started_us + RESTART_US)
        start_process(self);
}

/* `everprof record` is the parent of its command, and of the orphans that it adopts. */
static pid_t find_launcher(pid_t command) {
    ThreadFacts facts;
    bool is_sibling = procfs_read_thread(command, command, &facts) && facts.parent == getppid();
    return is_sibling ? facts.parent : command;
}

static bool open_program(Looker *self, HelperRefusal *refusal) {
    self->program_fd = broker_open_helper(self->broker, HELPER_WAIT_PROGRAM, refusal);
    if (self->program_fd < 0)
        return false;
    self->control_fd = broker_open_helper(self->broker, HELPER_WAIT_CONTROL, refusal);
    auto_fd int ring_fd = broker_open_helper(self->broker, HELPER_WAIT_RING, refusal);
    pid_t launcher = self->config->follow ? find_launcher(self->config->follow) : 0;
    auto_fd int iterator = kernel_bpf_iterate(self->program_fd, launcher);
    if (iterator < 0 || !(self->control = wait_control_map(self->control_fd)) ||
        !(self->ring = wait_ring_map(ring_fd))) {
        g_snprintf(refusal->text, sizeof refusal->text, "the kernel refused its iterator (%s)",
                   g_strerror(errno));
        return false;
    }
    self->control->collector = (uint32_t)getpid();
    self->control->broker = (uint32_t)self->broker->pid;
    self->control->launcher = (uint32_t)launcher;
    self->control->command = (uint32_t)self->config->follow;
    return true;
}

Looker *looker_new(sd_event *loop, const Broker *broker, const Config *config,
                   void (*drain)(void *data), void *data, HelperRefusal *refusal) {
    Looker *self = g_new(Looker, 1);
    *self = (Looker){loop, broker, config, drain, data, .control_fd = -1, .channel = -1};
    self->stuck = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(self->stuck, close_stuck);
    if (!open_program(self, refusal))
        g_clear_pointer(&self, looker_free);
    return self;
}

void looker_free(Looker *self) {
    if (!self)
        return;
    close_channel(self);
    g_array_unref(self->stuck);
    wait_ring_free(self->ring);
    if (self->control)
        munmap(self->control, sizeof *self->control);
    fd_clear(&self->program_fd);
    fd_clear(&self->control_fd);
    g_free(self);
}

uint32_t looker_start(Looker *self) {
    const Config *config = self->config;
    WaitControl *control = self->control;
    self->rate_hz = config->waits_hz;
    control->settings = config->stacks == STACKS_NONE
                            ? helper_settings_make(0, 0)
                            : helper_settings_make(config->stack_bytes ?: HELPER_STACK_BYTES_MAX,
                                                   config->stack_bytes ?: AUTO_STACK_BYTES);
    control->budget = MAX(WAIT_STACKS_PER_SECOND / self->rate_hz, WAIT_STACKS_PER_LOOK_MIN);
    looker_retake_all(self);
    if (self->channel < 0)
        start_process(self);
    else
        send_order(self, true, -1);
    return control->generation;
}

void looker_stop(Looker *self) {
    self->rate_hz = 0;
    send_order(self, false, -1);
}

void looker_retake_all(Looker *self) {
    self->control->generation++;
}

void looker_retake(Looker *self, pid_t tid) {
    self->control->retake[(uint32_t)tid % WAIT_RETAKES] = (uint32_t)tid;
    __atomic_add_fetch(&self->control->n_retakes, 1, __ATOMIC_RELEASE);
}

WaitRing *looker_ring(const Looker *self) {
    return self->ring;
}

pid_t looker_pid(const Looker *self) {
    return self->pid;
}
