#include "kernel-interface/sampling/counted.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <unistd.h>

#include "kernel-interface/kernel.h"
#include "kernel-interface/sampling/counter_values.h"
#include "kernel-interface/sampling/meters.h"
#include "lib/base/files.h"

#define DEFAULT_EVENTS "@cpu"
#define READINGS_BETWEEN_TRIALS 6
#define ANY_CPU (-1)

/* An event on one type of core. */
typedef struct {
    SamplerMeter meter;
    const char *exact_name;
    bool is_spare;
    uint64_t ahead_ns; /* of a command: running time that was read before its time enabled */
} CountedEvent;

typedef struct {
    int number;          /* or ANY_CPU */
    Counter *counters;   /* one for each event */
    unsigned yields_for; /* more readings, before the spare events are tried again; 0 if they run */
} CountedCpu;

struct Counted {
    const Sampler *sampler;
    pid_t follow;
    GArray *events; /* CountedEvent; those of one name are neighbours */
    GArray *cpus;   /* CountedCpu */
    bool enabled, has_yielded, has_told;
};

static CountedEvent *event_at(const Counted *counted, guint index) {
    return &g_array_index(counted->events, CountedEvent, index);
}

static CountedCpu *cpu_at(const Counted *counted, guint index) {
    return &g_array_index(counted->cpus, CountedCpu, index);
}

static bool needs_counter(const SamplerMeter *meter) {
    return meter->code.type != PERF_TYPE_SOFTWARE;
}

static bool may_yield(const CountedEvent *event) {
    return event->is_spare && needs_counter(&event->meter);
}

static int open_event(const Counted *counted, const SamplerMeter *meter, int cpu, pid_t follow,
                      int leader) {
    PerfRequest request =
        meter_request(meter, cpu, follow, counted->sampler->flags & PERF_USER_ONLY);
    request.counting = COUNT_ONLY;
    request.period = 1;
    return broker_open_perf_in_group(counted->sampler->broker, &request, leader);
}

static void close_counter(Counter *counter) {
    if (counter->fd >= 0) /* the broker may still hold it */
        kernel_perf_ioctl(counter->fd, PERF_EVENT_IOC_DISABLE, 0);
    fd_clear(&counter->fd);
}

static bool fail_to_count(const Counted *counted, const char *name, GError **error) {
    if (errno != ENOENT && errno != ENODEV && errno != EOPNOTSUPP && errno != EINVAL)
        return meter_fail(name, counted->follow, error);
    return FAIL(error, ERROR_UNSUPPORTED,
                "cannot count %s: this machine has no counter for it; see `everprof events`", name);
}

static bool has_event(const Counted *counted, const char *exact_name) {
    for (guint i = 0; i < counted->events->len; i++)
        if (event_at(counted, i)->exact_name == exact_name)
            return true;
    return false;
}

bool counted_leaves_to_meter(const Counted *counted, const SamplerMeter *meter) {
    return counted->follow == counted->sampler->follow && meter_counts_what_is_asked(meter) &&
           !has_event(counted,
                      counter_exact_name(meter->name, &meter->code, counted->sampler->flags));
}

static bool is_left_to_meter(const Counted *counted, const char *exact_name) {
    for (uint32_t m = 0; m < counted->sampler->meters->len; m++) {
        const SamplerMeter *meter = sampler_meter(counted->sampler, m);
        if (counter_exact_name(meter->name, &meter->code, counted->sampler->flags) == exact_name)
            return counted_leaves_to_meter(counted, meter);
    }
    return false;
}

/* -1 if none of the meter's CPUs is online. */
static int first_cpu_of(const Sampler *sampler, const SamplerMeter *meter) {
    for (guint i = 0; i < sampler->cpus->len; i++)
        if (meter_runs_on(meter, ((const SamplerCpu *)sampler->cpus->pdata[i])->number))
            return ((const SamplerCpu *)sampler->cpus->pdata[i])->number;
    return -1;
}

/* Succeeds if any type of core has the event. */
static bool add_event(Counted *counted, const EventRequest *request, bool is_spare,
                      GError **error) {
    g_autoptr(GArray) codes = event_encode(request->name, error);
    if (!codes)
        return false;
    uint32_t flags = counted->sampler->flags;
    CountedEvent event = {.meter.code = g_array_index(codes, EventCode, 0), .is_spare = is_spare};
    event.meter.group = request->group;
    g_strlcpy(event.meter.name, request->name, sizeof event.meter.name);
    event.exact_name = counter_exact_name(request->name, &event.meter.code, flags);
    if (!meter_counts_what_is_asked(&event.meter))
        return FAIL(error, ERROR_USAGE,
                    "cannot count %s: a clock counts both modes; leave out :u or :k",
                    request->name);
    if ((flags & PERF_USER_ONLY) && event.meter.code.exclude_user)
        return FAIL(error, ERROR_DENIED, "cannot count %s without privilege; run with sudo",
                    request->name);
    if (counted->follow && event.meter.code.is_shared)
        return FAIL(error, ERROR_USAGE,
                    "cannot count %s for a command: it counts for a whole socket or device; have "
                    "the daemon count it",
                    request->name);
    if (has_event(counted, event.exact_name) ||
        (!request->group && is_left_to_meter(counted, event.exact_name)))
        return true;
    errno = ENODEV;
    for (event.meter.variant = 0; event.meter.variant < codes->len; event.meter.variant++) {
        event.meter.code = g_array_index(codes, EventCode, event.meter.variant);
        int cpu = first_cpu_of(counted->sampler, &event.meter);
        auto_fd int fd = cpu < 0 ? -1 : open_event(counted, &event.meter, cpu, counted->follow, -1);
        if (fd < 0)
            continue;
        if (event.meter.code.cpus)
            g_array_ref(event.meter.code.cpus);
        g_array_append_val(counted->events, event);
    }
    return has_event(counted, event.exact_name) || fail_to_count(counted, request->name, error);
}

static bool add_events(Counted *counted, const SamplerOptions *options, GPtrArray *notices,
                       GError **error) {
    for (guint i = 0; options->counts && i < options->counts->len; i++) {
        const EventRequest *request = &g_array_index(options->counts, EventRequest, i);
        g_autoptr(GError) problem = NULL;
        if (add_event(counted, request, false, &problem))
            continue;
        if (!request->optional || !error_is(problem, ERROR_UNSUPPORTED))
            return FAIL(error, problem->code, "%s", problem->message);
        g_ptr_array_add(notices,
                        g_strdup_printf("%s is not counted: this CPU lacks it", request->name));
    }
    g_autoptr(GArray) spare = g_array_new(FALSE, TRUE, sizeof(EventRequest));
    if (options->counts_default && !options->avoids_cycles)
        event_request_parse(DEFAULT_EVENTS, spare, NULL);
    for (uint32_t m = 0; m < counted->sampler->meters->len; m++) {
        EventRequest request = {0};
        g_strlcpy(request.name, sampler_meter(counted->sampler, m)->name, sizeof request.name);
        g_array_append_val(spare, request);
    }
    for (guint i = 0; i < spare->len; i++)
        add_event(counted, &g_array_index(spare, EventRequest, i), true, NULL);
    return true;
}

/* Whether all these enabled counters are running at once. Only the kernel knows what fits beside
 * the NMI watchdog and other users, and it takes milliseconds before it lets events take turns. */
static bool all_run(const GArray *counters) {
    g_autofree Counter *own = g_memdup2(counters->data, counters->len * sizeof(Counter));
    for (guint i = 0; i < counters->len; i++)
        counter_advance(&own[i]);
    for (guint i = 0; i < counters->len; i++) {
        CounterValue delta = counter_advance(&own[i]);
        if (!counter_ran_throughout(delta.enabled_ns, delta.running_ns))
            return false;
    }
    return true;
}

static void switch_events(const Counted *counted, const CountedCpu *cpu, bool spare, bool on) {
    for (guint i = 0; i < counted->events->len; i++)
        if (cpu->counters[i].fd >= 0 && !cpu->counters[i].has_leader &&
            may_yield(event_at(counted, i)) == spare)
            kernel_perf_ioctl(cpu->counters[i].fd,
                              on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static void yield(Counted *counted, CountedCpu *cpu) {
    switch_events(counted, cpu, true, false);
    cpu->yields_for = READINGS_BETWEEN_TRIALS;
    counted->has_yielded = true;
}

static const SamplerCpu *sampled_cpu(const Counted *counted, int number) {
    for (guint i = 0; i < counted->sampler->cpus->len; i++)
        if (((const SamplerCpu *)counted->sampler->cpus->pdata[i])->number == number)
            return counted->sampler->cpus->pdata[i];
    return NULL;
}

static bool has_spare_counters(const Counted *counted, const CountedCpu *cpu) {
    for (guint i = 0; i < counted->events->len; i++)
        if (cpu->counters[i].fd >= 0 && may_yield(event_at(counted, i)))
            return true;
    return false;
}

static void try_spare_events(Counted *counted, CountedCpu *cpu) {
    if (!has_spare_counters(counted, cpu))
        return;
    g_autoptr(GArray) counters = g_array_new(FALSE, FALSE, sizeof(Counter));
    const SamplerCpu *sampled = sampled_cpu(counted, cpu->number);
    for (uint32_t m = 0; sampled && m < counted->sampler->meters->len; m++)
        if (needs_counter(sampler_meter(counted->sampler, m)))
            g_array_append_val(counters, sampled->counters[m]);
    for (guint i = 0; i < counted->events->len; i++)
        if (needs_counter(&event_at(counted, i)->meter))
            g_array_append_val(counters, cpu->counters[i]);
    switch_events(counted, cpu, true, true);
    cpu->yields_for = 0;
    if (!all_run(counters))
        yield(counted, cpu);
}

static void add_copy(const Counted *counted, const SamplerMeter *meter, int cpu, GArray *copies) {
    if (!needs_counter(meter) || !meter_runs_on(meter, cpu))
        return;
    bool may_watch_cpu = !counted->sampler->follow;
    Counter copy = {.fd = may_watch_cpu ? open_event(counted, meter, cpu, 0, -1)
                                        : open_event(counted, meter, ANY_CPU, getpid(), -1)};
    if (copy.fd >= 0)
        kernel_perf_ioctl(copy.fd, PERF_EVENT_IOC_ENABLE, 0);
    g_array_append_val(copies, copy);
}

/* A command's events do not run before its exec, so copies of them all are tried. Without privilege
 * those count this thread. */
static bool command_has_room(const Counted *counted) {
    const Sampler *sampler = counted->sampler;
    int cpu =
        sampler->follow ? sched_getcpu() : ((const SamplerCpu *)sampler->cpus->pdata[0])->number;
    g_autoptr(GArray) copies = g_array_new(FALSE, FALSE, sizeof(Counter));
    g_array_set_clear_func(copies, (GDestroyNotify)close_counter);
    for (uint32_t m = 0; m < sampler->meters->len; m++)
        for (int n = sampler_meter(sampler, m)->task_counts ? 3 : 1; n > 0; n--)
            add_copy(counted, sampler_meter(sampler, m), cpu, copies);
    for (guint i = 0; i < counted->events->len; i++)
        add_copy(counted, &event_at(counted, i)->meter, cpu, copies);
    return all_run(copies);
}

static void drop_spare_events_without_room(Counted *counted, GPtrArray *notices) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < counted->events->len; i++)
        if (may_yield(event_at(counted, i)) &&
            (i == 0 || event_at(counted, i - 1)->exact_name != event_at(counted, i)->exact_name))
            g_string_append_printf(names, "%s%s", names->len ? ", " : "",
                                   event_at(counted, i)->meter.name);
    if (names->len == 0 || command_has_room(counted))
        return;
    for (guint i = counted->events->len; i-- > 0;)
        if (may_yield(event_at(counted, i)))
            g_array_remove_index(counted->events, i);
    g_ptr_array_add(notices, g_strdup_printf("no counters are free for exact counts of %s; "
                                             "--count has them take turns with the sampled events",
                                             names->str));
}

static void enable_cpu(Counted *counted, CountedCpu *cpu) {
    switch_events(counted, cpu, false, true);
    try_spare_events(counted, cpu);
}

/* The first event of that one's group on this CPU; -1 if that is itself. */
static int leader_of(const Counted *counted, const CountedCpu *cpu, guint index) {
    for (guint i = 0; i < index; i++)
        if (cpu->counters[i].fd >= 0 &&
            meters_share_group(&event_at(counted, i)->meter, &event_at(counted, index)->meter))
            return cpu->counters[i].fd;
    return -1;
}

static bool open_cpu(Counted *counted, int number, GError **error) {
    CountedCpu cpu = {.number = number, .counters = g_new(Counter, counted->events->len)};
    bool opened = true;
    for (guint i = 0; i < counted->events->len; i++) {
        const CountedEvent *event = event_at(counted, i);
        cpu.counters[i] = (Counter){.fd = -1};
        if (!opened || !meter_runs_on(&event->meter, number))
            continue;
        int leader = leader_of(counted, &cpu, i);
        cpu.counters[i].has_leader = leader >= 0;
        cpu.counters[i].fd = open_event(counted, &event->meter, number, counted->follow, leader);
        if (cpu.counters[i].fd < 0 && !event->is_spare && errno != ENODEV)
            opened = leader >= 0 ? meter_fail_in_group(event->meter.name, counted->follow, error)
                                 : fail_to_count(counted, event->meter.name, error);
    }
    g_array_append_val(counted->cpus, cpu);
    if (counted->enabled)
        enable_cpu(counted, cpu_at(counted, counted->cpus->len - 1));
    return opened;
}

static void close_cpu(Counted *counted, guint index) {
    for (guint i = 0; i < counted->events->len; i++)
        close_counter(&cpu_at(counted, index)->counters[i]);
    g_free(cpu_at(counted, index)->counters);
    g_array_remove_index(counted->cpus, index);
}

bool counted_open_cpu(Counted *counted, int cpu, GError **error) {
    return counted->follow || open_cpu(counted, cpu, error);
}

void counted_close_cpu(Counted *counted, int cpu) {
    for (guint i = counted->cpus->len; !counted->follow && i-- > 0;)
        if (cpu_at(counted, i)->number == cpu)
            close_cpu(counted, i);
}

/* One counter serves a command on all CPUs, unless those are of several types. */
static bool open_cpus(Counted *counted, GError **error) {
    bool by_cpu = !counted->follow;
    for (guint i = 0; i < counted->events->len; i++)
        by_cpu |= event_at(counted, i)->meter.code.cpus != NULL;
    const GPtrArray *cpus = counted->sampler->cpus;
    for (guint i = 0; by_cpu && i < cpus->len; i++)
        if (!open_cpu(counted, ((const SamplerCpu *)cpus->pdata[i])->number, error))
            return false;
    return by_cpu || open_cpu(counted, ANY_CPU, error);
}

static void event_clear(void *event) {
    g_clear_pointer(&((CountedEvent *)event)->meter.code.cpus, g_array_unref);
}

Counted *counted_open(const Sampler *sampler, const SamplerOptions *options, GPtrArray *notices,
                      GError **error) {
    Counted *counted = g_new(Counted, 1);
    *counted = (Counted){.sampler = sampler,
                         .follow = options->follow,
                         .events = g_array_new(FALSE, FALSE, sizeof(CountedEvent)),
                         .cpus = g_array_new(FALSE, FALSE, sizeof(CountedCpu))};
    g_array_set_clear_func(counted->events, event_clear);
    bool opened = add_events(counted, options, notices, error);
    if (opened && counted->follow)
        drop_spare_events_without_room(counted, notices);
    if (!opened || !open_cpus(counted, error))
        g_clear_pointer(&counted, counted_free);
    return counted;
}

void counted_free(Counted *counted) {
    if (!counted)
        return;
    while (counted->cpus->len > 0)
        close_cpu(counted, counted->cpus->len - 1);
    g_array_unref(counted->cpus);
    g_array_unref(counted->events);
    g_free(counted);
}

void counted_enable(Counted *counted, bool enabled) {
    counted->enabled = enabled && !counted->follow;
    for (guint i = 0; i < counted->cpus->len; i++) {
        if (counted->enabled)
            enable_cpu(counted, cpu_at(counted, i));
        for (int spare = 0; !enabled && spare <= 1; spare++)
            switch_events(counted, cpu_at(counted, i), spare, false);
    }
}

static void read_cpu(Counted *counted, CountedCpu *cpu, uint64_t elapsed_ns, GArray *counts) {
    for (guint i = 0; i < counted->events->len; i++) {
        const CountedEvent *event = event_at(counted, i);
        CounterValue delta = counter_advance(&cpu->counters[i]);
        if (meter_runs_on(&event->meter, cpu->number) &&
            (cpu->counters[i].fd < 0 || (cpu->yields_for > 0 && may_yield(event))))
            delta = (CounterValue){.enabled_ns = elapsed_ns};
        counter_add_exact(counts, event->exact_name, cpu->number, delta);
    }
    const SamplerCpu *sampled = sampled_cpu(counted, cpu->number);
    if (!counted->enabled || !has_spare_counters(counted, cpu))
        return;
    if (sampled && sampled->is_crowded)
        yield(counted, cpu);
    else if (cpu->yields_for > 0 && --cpu->yields_for == 0)
        try_spare_events(counted, cpu);
}

/* Each of an event's counters is enabled whenever the command runs, on whatever CPU. */
static void read_command(Counted *counted, GArray *counts) {
    for (guint first = 0, end = 0; first < counted->events->len; first = end) {
        CountedEvent *event = event_at(counted, first);
        CounterValue sum = {.running_ns = event->ahead_ns};
        bool has_enabled = false;
        for (;
             end < counted->events->len && event_at(counted, end)->exact_name == event->exact_name;
             end++) {
            for (guint c = 0; c < counted->cpus->len; c++) {
                Counter *counter = &cpu_at(counted, c)->counters[end];
                CounterValue delta = counter_advance(counter);
                sum.count += delta.count;
                sum.running_ns += delta.running_ns;
                sum.enabled_ns += has_enabled ? 0 : delta.enabled_ns;
                has_enabled |= counter->fd >= 0;
            }
        }
        event->ahead_ns = sum.running_ns - MIN(sum.enabled_ns, sum.running_ns);
        if (!needs_counter(&event->meter))
            sum.running_ns = sum.enabled_ns;
        counter_add_exact(counts, event->exact_name, EXACT_ALL_CPUS, sum);
    }
}

bool counted_read(Counted *counted, uint64_t elapsed_ns, bool has_worked, GArray *counts) {
    for (guint i = 0; !counted->follow && i < counted->cpus->len; i++)
        read_cpu(counted, cpu_at(counted, i), elapsed_ns, counts);
    if (counted->follow)
        read_command(counted, counts);
    for (guint i = 0; i < counted->events->len; i++) {
        const EventCode *code = &event_at(counted, i)->meter.code;
        if ((has_worked || counted->follow) && counter_counts_all_work(code))
            counter_doubt_zeros(counts, event_at(counted, i)->exact_name);
    }
    bool is_news = counted->has_yielded && !counted->has_told;
    counted->has_told = counted->has_yielded;
    return is_news;
}
