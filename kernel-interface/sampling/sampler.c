#include "kernel-interface/sampling/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/sampling/counted.h"
#include "kernel-interface/sampling/meters.h"
#include "kernel-interface/sampling/sampler_helper.h"
#include "lib/base/exact_count.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#define SAMPLE_BYTES 48
#define CHAIN_BYTES 256 /* as a rule */
#define SAMPLE_RING_MIN_SAMPLES 3
#define SAMPLE_RING_SECONDS 8
#define SAMPLE_RING_MIN_BYTES (64 * KIB)
#define TASK_RING_BYTES (512 * KIB)
#define SMALLEST_RING_BYTES (16 * KIB)

bool counter_read(const Counter *counter, CounterValue *value) {
    *value = (CounterValue){0};
    return kernel_perf_read(counter->fd, value, sizeof *value) > 0;
}

static void cpu_free(const Sampler *sampler, SamplerCpu *cpu) {
    if (sampler->counted)
        counted_close_cpu(sampler->counted, cpu->number);
    sampler_helper_close_cpu(sampler, cpu);
    ring_unmap(&cpu->task_ring);
    ring_unmap(&cpu->sample_ring);
    /* The broker may still hold the event, which would keep it among those polled. */
    for (uint32_t m = 0; m <= sampler->meters->len; m++) {
        Counter *counter = m < sampler->meters->len ? &cpu->counters[m] : &cpu->tasks;
        if (counter->fd < 0)
            continue;
        kernel_perf_ioctl(counter->fd, PERF_EVENT_IOC_DISABLE, 0);
        epoll_ctl(sampler->poll_fd, EPOLL_CTL_DEL, counter->fd, NULL);
        fd_clear(&counter->fd);
    }
    g_free(cpu->counters);
    g_free(cpu);
}

static void close_cpus(Sampler *sampler) {
    while (sampler->cpus->len > 0)
        cpu_free(sampler, g_ptr_array_steal_index(sampler->cpus, sampler->cpus->len - 1));
}

/* Edge-triggered, since the events of a followed process hang up for good when it ends. */
static bool attach_ring(const Sampler *sampler, Ring *ring, int fd, uint32_t size) {
    if (!ring_map(ring, fd, size)) {
        if (errno == EPERM) /* how mmap tells of the limit on locked memory */
            errno = ENOMEM;
        return false;
    }
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(sampler->poll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool open_task_records(const Sampler *sampler, SamplerCpu *cpu) {
    PerfRequest request = {.flags = sampler->flags, .cpu = cpu->number, .follow = sampler->follow};
    request.ring_bytes = sampler->task_ring_bytes;
    int fd = cpu->tasks.fd = broker_open_perf(sampler->broker, &request);
    return fd >= 0 && attach_ring(sampler, &cpu->task_ring, fd, request.ring_bytes) &&
           (sampler->follow || kernel_perf_ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0);
}

/* The first event of the meter's group on this CPU; -1 if that is this one. */
static int leader_of(const Sampler *sampler, const SamplerCpu *cpu, uint32_t meter) {
    for (uint32_t m = 0; m < meter; m++)
        if (cpu->counters[m].fd >= 0 &&
            meters_share_group(sampler_meter(sampler, m), sampler_meter(sampler, meter)))
            return cpu->counters[m].fd;
    return -1;
}

/* `*ring_fd` is the CPU's first event, or -1 if this is. */
static bool open_counter(const Sampler *sampler, SamplerCpu *cpu, uint32_t meter, int *ring_fd) {
    Counter *counter = &cpu->counters[meter];
    PerfRequest request =
        meter_request(sampler_meter(sampler, meter), cpu->number, sampler->follow, sampler->flags);
    request.stacks = sampler->stacks;
    request.stack_bytes = sampler->stack_bytes;
    request.ring_bytes = *ring_fd < 0 ? sampler->sample_ring_bytes : 0;
    int leader = leader_of(sampler, cpu, meter);
    counter->has_leader = leader >= 0;
    counter->fd = broker_open_perf_in_group(sampler->broker, &request, leader);
    if (counter->fd < 0 ||
        kernel_perf_ioctl(counter->fd, PERF_EVENT_IOC_ID, (uintptr_t)&counter->id) < 0)
        return false;
    if (*ring_fd >= 0)
        return kernel_perf_ioctl(counter->fd, PERF_EVENT_IOC_SET_OUTPUT, *ring_fd) == 0;
    *ring_fd = counter->fd;
    return attach_ring(sampler, &cpu->sample_ring, counter->fd, request.ring_bytes);
}

static void cpu_enable(const Sampler *sampler, SamplerCpu *cpu) {
    if (sampler->enabled)
        sampler_helper_enable_cpu(sampler, cpu);
    unsigned long request = sampler->enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
    /* A followed process's exec enables its events. */
    for (uint32_t m = 0; m < sampler->meters->len && !(sampler->follow && sampler->enabled); m++)
        if (cpu->counters[m].fd >= 0 && !cpu->counters[m].has_leader)
            kernel_perf_ioctl(cpu->counters[m].fd, request, 0);
}

static bool open_cpu(Sampler *sampler, int number, GError **error) {
    SamplerCpu *cpu = g_new(SamplerCpu, 1);
    *cpu = (SamplerCpu){
        .number = number, .helper.fd = -1, .counters = g_new(Counter, sampler->meters->len)};
    for (uint32_t m = 0; m < sampler->meters->len; m++)
        cpu->counters[m] = (Counter){.fd = -1};

    bool opened = open_task_records(sampler, cpu);
    const char *name = "task records";
    int ring_fd = -1;
    bool misfits = false;
    for (uint32_t m = 0; opened && m < sampler->meters->len; m++) {
        name = sampler_meter(sampler, m)->name;
        if (meter_runs_on(sampler_meter(sampler, m), number))
            opened = open_counter(sampler, cpu, m, &ring_fd);
        misfits = cpu->counters[m].has_leader && cpu->counters[m].fd < 0;
    }
    if (opened) {
        name = "the in-kernel helper's records";
        opened = sampler_helper_open_cpu(sampler, cpu, ring_fd);
    }
    if (opened) {
        g_ptr_array_add(sampler->cpus, cpu);
        if (sampler->enabled)
            cpu_enable(sampler, cpu);
        return !sampler->counted || counted_open_cpu(sampler->counted, number, error);
    }
    bool went_offline = errno == ENODEV && cpu->tasks.fd < 0;
    if (!went_offline)
        (misfits ? meter_fail_in_group : meter_fail)(name, sampler->follow, error);
    cpu_free(sampler, cpu);
    return went_offline;
}

static bool has_cpu(const Sampler *sampler, int number) {
    for (guint i = 0; i < sampler->cpus->len; i++)
        if (((SamplerCpu *)sampler->cpus->pdata[i])->number == number)
            return true;
    return false;
}

static bool open_missing_cpus(Sampler *sampler, const GArray *online, GError **error) {
    for (guint i = 0; i < online->len; i++) {
        int number = g_array_index(online, int, i);
        if (!has_cpu(sampler, number) && !open_cpu(sampler, number, error))
            return false;
    }
    return true;
}

/* Every record takes the full size of a snapshot, however little of it is filled. The helper's
 * records are smaller as a rule, which leaves room for those that are larger. */
static uint64_t sample_bytes(const Sampler *sampler) {
    if (sampler->stacks == STACKS_NONE)
        return SAMPLE_BYTES;
    return SAMPLE_BYTES + CHAIN_BYTES +
           (sampler->stacks == STACKS_UNWIND ? sampler->stack_bytes : SHORT_SNAPSHOT_BYTES);
}

static uint32_t wanted_sample_ring_bytes(const Sampler *sampler) {
    uint64_t rate_hz = 0;
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        const SamplerMeter *meter = sampler_meter(sampler, m);
        /* With a given period, reckon on the most that a fast CPU counts in a second. */
        uint64_t per_second = meter->code.unit == EVENT_COUNTS_NANOSECONDS ? 1 : 8;
        rate_hz += meter->pace.rate_hz ? meter->pace.rate_hz
                                       : per_second * NS_PER_SECOND / meter->pace.period;
    }
    uint64_t wanted =
        MAX(rate_hz * SAMPLE_RING_SECONDS, SAMPLE_RING_MIN_SAMPLES) * sample_bytes(sampler);
    uint32_t bytes = SAMPLE_RING_MIN_BYTES;
    while (bytes < RING_MAX_BYTES_PER_CPU && bytes < wanted)
        bytes *= 2;
    return MAX(bytes, (uint32_t)getpagesize());
}

static uint64_t least_ring_bytes(void) {
    return MAX(SMALLEST_RING_BYTES, (uint64_t)getpagesize());
}

/* Halves the larger of the two that can still be halved. */
static bool shrink_rings(Sampler *sampler) {
    uint64_t least = least_ring_bytes();
    bool tasks = sampler->task_ring_bytes / 2 >= least;
    bool samples = sampler->sample_ring_bytes / 2 >=
                   MAX(least, SAMPLE_RING_MIN_SAMPLES * sample_bytes(sampler));
    if (samples && (!tasks || sampler->sample_ring_bytes > sampler->task_ring_bytes))
        sampler->sample_ring_bytes /= 2;
    else if (tasks)
        sampler->task_ring_bytes /= 2;
    return samples || tasks;
}

/* The last resort, since it cuts stacks. */
static bool shrink_snapshots(Sampler *sampler) {
    if (sampler->stacks != STACKS_UNWIND || sampler->sample_ring_bytes / 2 < least_ring_bytes())
        return false;
    sampler->sample_ring_bytes /= 2;
    uint32_t room = sampler->sample_ring_bytes / SAMPLE_RING_MIN_SAMPLES;
    sampler->stack_bytes = (uint16_t)((room - SAMPLE_BYTES - CHAIN_BYTES) / KIB * KIB);
    return true;
}

static bool shrink(Sampler *sampler) {
    return shrink_rings(sampler) || shrink_snapshots(sampler);
}

static uint64_t ring_bytes_per_cpu(const Sampler *sampler) {
    return (uint64_t)sampler->sample_ring_bytes + sampler->task_ring_bytes;
}

static bool open_rings(Sampler *sampler, const GArray *online, uint64_t cap_bytes,
                       GPtrArray *notices, GError **error) {
    sampler->task_ring_bytes = TASK_RING_BYTES;
    sampler->sample_ring_bytes = wanted_sample_ring_bytes(sampler);
    uint16_t stack_bytes = sampler->stack_bytes;
    const char *reason = NULL;
    while (ring_bytes_per_cpu(sampler) * online->len > cap_bytes) {
        if (!shrink(sampler))
            return FAIL(error, ERROR_FAILED, "ring-memory is too small for %u CPUs; give it %uK",
                        online->len, (unsigned)(ring_bytes_per_cpu(sampler) * online->len / KIB));
        reason = "ring-memory";
    }

    GError *problem = NULL;
    while (!open_missing_cpus(sampler, online, &problem)) {
        if (!error_is(problem, ERROR_NO_SPACE) || !shrink(sampler)) {
            g_propagate_error(error, problem);
            return false;
        }
        g_clear_error(&problem);
        close_cpus(sampler);
        reason = "the limit on locked memory (ulimit -l)";
    }
    if (reason)
        g_ptr_array_add(notices,
                        g_strdup_printf("rings were shrunk to %u KiB a CPU, to fit %s",
                                        (unsigned)(ring_bytes_per_cpu(sampler) / KIB), reason));
    if (sampler->stack_bytes < stack_bytes)
        g_ptr_array_add(notices, g_strdup_printf("stack-size was lowered to %uK, to fit %s",
                                                 (unsigned)(sampler->stack_bytes / KIB), reason));
    return true;
}

/* Every change of a device, CPUs included, moves the kernel's count of uevents. */
static bool devices_changed(Sampler *sampler) {
    char mark[sizeof sampler->hotplug_mark] = "";
    bool changed = pread(sampler->hotplug_fd, mark, sizeof mark - 1, 0) <= 0 ||
                   !g_str_equal(mark, sampler->hotplug_mark);
    memcpy(sampler->hotplug_mark, mark, sizeof mark);
    return changed;
}

/* Each takes two more counters, which several hardware events cannot spare. */
static void open_task_counts(Sampler *sampler, const GArray *online) {
    unsigned n_hardware = 0;
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        const SamplerMeter *meter = sampler_meter(sampler, m);
        n_hardware += meter->code.type != PERF_TYPE_SOFTWARE && meter->variant == 0;
    }
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        SamplerMeter *meter = sampler_meter(sampler, m);
        g_autoptr(GArray) cpus = g_array_new(FALSE, FALSE, sizeof(int));
        for (guint i = 0; i < online->len; i++)
            if (meter_runs_on(meter, g_array_index(online, int, i)))
                g_array_append_val(cpus, g_array_index(online, int, i));
        PerfRequest request = meter_request(meter, -1, sampler->follow, sampler->flags);
        if (meter_counts_what_is_asked(meter) &&
            (meter->code.type == PERF_TYPE_SOFTWARE || n_hardware == 1))
            meter->task_counts = task_counts_open(sampler->broker, request, cpus, sampler->poll_fd);
    }
}

/* Periods are tuned to the command's own rate of events, which takes its CPU time. */
static void open_command_clock(Sampler *sampler, pid_t command) {
    PerfRequest request = {
        .name = "task-clock", .cpu = -1, .follow = command, .period = 1, .counting = COUNT_ONLY};
    for (uint32_t m = 0; m < sampler->meters->len && sampler->command_clock.fd < 0; m++)
        if (sampler_meter(sampler, m)->pace.guessed)
            sampler->command_clock.fd = broker_open_perf(sampler->broker, &request);
}

Sampler *sampler_open(const Broker *broker, const SamplerOptions *options, GPtrArray *notices,
                      GError **error) {
    g_autoptr(Sampler) sampler = g_new(Sampler, 1);
    *sampler = (Sampler){
        .cpus = g_ptr_array_new(),
        .exact_counts = g_array_new(FALSE, FALSE, sizeof(ExactCount)),
        .cpu_times = g_array_new(FALSE, FALSE, sizeof(MeterCpuTime)),
        .poll_fd = epoll_create1(EPOLL_CLOEXEC),
        .broker = broker,
        .stacks = options->stacks,
        .stack_bytes = options->stack_bytes,
        .whole_stack_bytes = options->whole_stack_bytes,
        .command_clock.fd = -1,
        .settings_fd = -1,
        .outputs_fd = -1,
        .discards_fd = -1,
        .hotplug_fd = kernel_open("/sys/kernel/uevent_seqnum", O_RDONLY),
        .checked_ns = kernel_monotonic_ns(),
    };
    devices_changed(sampler);
    g_autoptr(GArray) online = sysfs_online_cpus();
    if (!online || online->len == 0 || sampler->poll_fd < 0) {
        error_set_errno(error, "cannot find the online CPUs in /sys/devices/system/cpu");
        return NULL;
    }
    int first = g_array_index(online, int, 0);
    SamplerOptions granted = *options;
    if (granted.follow && meters_may_sample_machine(broker, first))
        granted.follow = 0;
    sampler->follow = granted.follow;
    if (!meters_probe_flags(broker, &granted, first, &sampler->flags, notices, error))
        return NULL;
    sampler->meters = meters_choose(broker, &granted, online, sampler->flags, notices, error);
    if (sampler->meters && options->wants_helper)
        sampler_helper_open(sampler);
    if (sampler->meters && sampler->follow)
        open_task_counts(sampler, online);
    if (!sampler->meters ||
        !open_rings(sampler, online, options->ring_memory_bytes, notices, error))
        return NULL;
    if (options->follow && !sampler->follow)
        open_command_clock(sampler, options->follow);
    sampler->counted = counted_open(sampler, options, notices, error);
    return sampler->counted ? g_steal_pointer(&sampler) : NULL;
}

void sampler_free(Sampler *sampler) {
    if (!sampler)
        return;
    close_cpus(sampler);
    counted_free(sampler->counted);
    g_array_unref(sampler->exact_counts);
    g_array_unref(sampler->cpu_times);
    sampler_helper_close(sampler);
    g_ptr_array_unref(sampler->cpus);
    g_clear_pointer(&sampler->meters, g_array_unref);
    fd_clear(&sampler->command_clock.fd);
    fd_clear(&sampler->poll_fd);
    fd_clear(&sampler->hotplug_fd);
    g_free(sampler);
}

void sampler_enable(Sampler *sampler, bool enabled) {
    sampler->enabled = enabled;
    for (guint i = 0; i < sampler->cpus->len; i++)
        cpu_enable(sampler, sampler->cpus->pdata[i]);
    counted_enable(sampler->counted, enabled);
    for (uint32_t m = 0; !enabled && m < sampler->meters->len; m++)
        if (sampler_meter(sampler, m)->task_counts)
            task_counts_stop(sampler_meter(sampler, m)->task_counts);
    sampler->stopped_ns = enabled ? 0 : kernel_monotonic_ns();
}

bool sampler_stopped_by(const Sampler *sampler, uint64_t time_ns) {
    return sampler->stopped_ns && sampler->stopped_ns <= time_ns;
}

uint64_t sampler_total(const Sampler *sampler, uint32_t meter) {
    if (sampler_meter(sampler, meter)->task_counts)
        return task_counts_total(sampler_meter(sampler, meter)->task_counts);
    uint64_t total = 0;
    for (guint i = 0; i < sampler->cpus->len; i++) {
        const SamplerCpu *cpu = sampler->cpus->pdata[i];
        CounterValue value;
        total += counter_read(&cpu->counters[meter], &value) ? value.count : 0;
    }
    return total;
}

uint64_t sampler_ring_bytes(const Sampler *sampler) {
    return ring_bytes_per_cpu(sampler) * sampler->cpus->len;
}

/* There is no hang-up and no error: only the time enabled stands still. The events of a followed
 * process belong to it and not to the CPU, and come through. */
bool sampler_cpu_is_dead(const Sampler *sampler, const SamplerCpu *cpu) {
    CounterValue first, second;
    if (sampler->follow)
        return false;
    if (!counter_read(&cpu->tasks, &first))
        return true;
    /* A coarse clock may not move between two reads. */
    for (int tries = 0; tries < 8; tries++)
        if (counter_read(&cpu->tasks, &second) && second.enabled_ns != first.enabled_ns)
            return false;
    return true;
}

bool sampler_cpus_changed(Sampler *sampler) {
    bool changed = false;
    g_autoptr(GArray) online = devices_changed(sampler) ? sysfs_online_cpus() : NULL;
    uint64_t now_ns = kernel_monotonic_ns();
    for (guint i = 0; online && i < online->len; i++) {
        if (!has_cpu(sampler, g_array_index(online, int, i))) {
            sampler->gap_ns += now_ns - sampler->checked_ns;
            changed = true;
        }
    }
    for (guint i = 0; online && i < sampler->cpus->len; i++)
        changed |= sampler_cpu_is_dead(sampler, sampler->cpus->pdata[i]);
    sampler->checked_ns = now_ns;
    return changed;
}

bool sampler_renew_cpus(Sampler *sampler, GError **error) {
    for (guint i = sampler->cpus->len; i > 0; i--)
        if (sampler_cpu_is_dead(sampler, sampler->cpus->pdata[i - 1]))
            cpu_free(sampler, g_ptr_array_steal_index(sampler->cpus, i - 1));
    g_autoptr(GArray) online = sysfs_online_cpus();
    return !online || open_missing_cpus(sampler, online, error);
}
