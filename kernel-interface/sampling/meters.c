#include "kernel-interface/sampling/meters.h"

#include <errno.h>

#include "kernel-interface/host/sysfs.h"
#include "lib/base/files.h"

#define PARANOID "/proc/sys/kernel/perf_event_paranoid"

static bool fail_denied(pid_t follow, GError **error) {
    int paranoid = (int)sysfs_read_number(PARANOID, 2);
    if (follow)
        return FAIL(error, ERROR_DENIED,
                    "no permission to sample (kernel.perf_event_paranoid is %d); run with sudo, or "
                    "have that setting lowered to 2",
                    paranoid);
    return FAIL(error, ERROR_DENIED,
                "no permission to sample the whole machine (kernel.perf_event_paranoid is %d); run "
                "with sudo or with %s, or profile one command with `everprof record -- COMMAND`",
                paranoid, paranoid > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON");
}

/* The setting is to blame only if it forbids what was asked, and even then not for root. */
static bool fail_refused(pid_t follow, GError **error) {
    int paranoid = (int)sysfs_read_number(PARANOID, 2);
    g_autofree char *lockdown = sysfs_read("/sys/kernel/security/lockdown");
    const char *policy = sysfs_read_number("/sys/fs/selinux/enforce", 0) == 1
                             ? "SELinux is enforcing, and must allow the class perf_event"
                         : lockdown && strstr(lockdown, "[confidentiality]")
                             ? "the kernel's lockdown is set to confidentiality"
                             : NULL;
    if (paranoid <= (follow ? 2 : 0))
        return FAIL(error, ERROR_DENIED,
                    "no permission to sample, though kernel.perf_event_paranoid (%d) allows it; %s",
                    paranoid, policy ?: "look for a seccomp filter or a security policy");
    g_autoptr(GError) denial = NULL;
    fail_denied(follow, &denial);
    return FAIL(error, ERROR_DENIED, "%s%s%s", denial->message,
                policy ? "; if that is so already: " : "", policy ?: "");
}

bool meter_fail(const char *name, pid_t follow, GError **error) {
    switch (errno) {
    case EACCES:
    case EPERM:
        return fail_refused(follow, error);
    case ENOSYS:
        return FAIL(error, ERROR_FAILED, "this kernel has no perf events (CONFIG_PERF_EVENTS)");
    case EMFILE:
        return FAIL(error, ERROR_FAILED,
                    "too many open files: each event takes one for each CPU; ask for fewer events, "
                    "or raise the hard limit (ulimit -Hn, LimitNOFILE)");
    case ENOMEM:
        return FAIL(error, ERROR_NO_SPACE,
                    "cannot lock memory for even the smallest rings; raise the limit (ulimit -l, "
                    "LimitMEMLOCK), or end other perf sessions of this user");
    case ENOENT:
    case ENODEV:
    case EOPNOTSUPP:
    case EINVAL: {
        g_autoptr(GArray) pmus = sysfs_core_pmus();
        return FAIL(error, ERROR_UNSUPPORTED,
                    "cannot sample %s: %s; use cpu-clock, or see `everprof events`", name,
                    pmus->len ? "this CPU or kernel does not offer it for sampling"
                              : "this machine has no hardware counters (no PMU)");
    }
    default:
        return FAIL_ERRNO(error, "cannot sample %s", name);
    }
}

static bool can_open(const Broker *broker, const PerfRequest *request) {
    auto_fd int fd = broker_open_perf(broker, request);
    return fd >= 0;
}

bool meters_may_sample_machine(const Broker *broker, int cpu) {
    return can_open(broker, &(PerfRequest){.cpu = cpu});
}

bool meters_probe_flags(const Broker *broker, const SamplerOptions *options, int cpu,
                        uint32_t *flags, GPtrArray *notices, GError **error) {
    PerfRequest tasks = {.cpu = cpu, .follow = options->follow};
    if (!can_open(broker, &tasks))
        return meter_fail("anything", options->follow, error);

    const uint32_t wanted[] = {PERF_NAMESPACES, PERF_COUNT_LOST};
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        tasks.flags = wanted[i];
        *flags |= can_open(broker, &tasks) ? wanted[i] : 0;
    }

    PerfRequest clock = {.name = "cpu-clock", .period = INT32_MAX, .cpu = cpu};
    clock.follow = options->follow;
    if (!can_open(broker, &clock) && (errno == EACCES || errno == EPERM)) {
        *flags |= PERF_USER_ONLY;
        g_ptr_array_add(notices, g_strdup("time in the kernel is not sampled without privilege; "
                                          "run with sudo to include it"));
    }
    clock.flags = *flags | PERF_CGROUPS;
    if (options->cgroup_ids && can_open(broker, &clock))
        *flags |= PERF_CGROUPS;
    return true;
}

bool meter_runs_on(const SamplerMeter *meter, int cpu) {
    const GArray *cpus = meter->code.cpus;
    for (guint i = 0; cpus && i < cpus->len; i++)
        if (g_array_index(cpus, int, i) == cpu)
            return true;
    return !cpus;
}

bool meter_counts_what_is_asked(const SamplerMeter *meter) {
    return meter->code.unit != EVENT_COUNTS_NANOSECONDS ||
           !(meter->code.exclude_user || meter->code.exclude_kernel);
}

bool meters_share_group(const SamplerMeter *a, const SamplerMeter *b) {
    return a->group && a->group == b->group &&
           (a->code.type == PERF_TYPE_SOFTWARE) == (b->code.type == PERF_TYPE_SOFTWARE);
}

bool meter_fail_in_group(const char *name, pid_t follow, GError **error) {
    if (errno != EINVAL && errno != ENOSPC)
        return meter_fail(name, follow, error);
    return FAIL(error, ERROR_UNSUPPORTED,
                "%s does not fit in its group: the CPU has too few counters, or the events are of "
                "different PMUs; make the group smaller",
                name);
}

PerfRequest meter_request(const SamplerMeter *meter, int cpu, pid_t follow, uint32_t flags) {
    PerfRequest request = {
        .variant = meter->variant,
        .precise = meter->code.precise,
        .flags = flags,
        .cpu = cpu,
        .follow = follow,
        .period = meter->pace.period,
        .rate_hz = meter->pace.floats ? meter->pace.rate_hz : 0,
    };
    g_strlcpy(request.name, meter->name, sizeof request.name);
    return request;
}

typedef struct {
    const Broker *broker;
    const SamplerOptions *options;
    const GArray *online;
    uint32_t flags;
    GPtrArray *notices;
    GArray *meters;
} Chooser;

static bool try_meter(const Chooser *chooser, SamplerMeter *meter, int cpu, GError **error) {
    pid_t follow = chooser->options->follow;
    if (meter->code.counts_only)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "cannot sample %s: only the counters of a core take samples; give it to "
                    "--count",
                    meter->name);
    if ((chooser->flags & PERF_USER_ONLY) && meter->code.exclude_user)
        return fail_denied(follow, error);

    unsigned asked = meter->code.precise;
    PerfRequest request = meter_request(meter, cpu, follow, chooser->flags);
    while (!can_open(chooser->broker, &request)) {
        if (request.precise == 0)
            return meter_fail(meter->name, follow, error);
        request.precise--;
    }
    meter->code.precise = (uint8_t)request.precise;
    if (request.precise < asked)
        g_ptr_array_add(chooser->notices,
                        g_strdup_printf("%s is sampled with precision %u, not %u: this CPU or "
                                        "kernel refuses more",
                                        meter->name, request.precise, asked));
    event_name_lower_precision(meter->name, request.precise);
    return true;
}

/* -1 if the meter's CPUs are all offline. */
static int first_cpu_of(const SamplerMeter *meter, const GArray *online) {
    for (guint i = 0; i < online->len; i++)
        if (meter_runs_on(meter, g_array_index(online, int, i)))
            return g_array_index(online, int, i);
    return -1;
}

/* Succeeds if any type of core has the event. */
static bool add_event(const Chooser *chooser, const EventRequest *request, GError **error) {
    g_autoptr(GArray) codes = event_encode(request->name, error);
    if (!codes)
        return false;
    guint before = chooser->meters->len;
    g_autoptr(GError) refusal = NULL;
    for (uint32_t variant = 0; variant < codes->len; variant++) {
        SamplerMeter meter = {.variant = variant,
                              .group = request->group,
                              .code = g_array_index(codes, EventCode, variant)};
        g_strlcpy(meter.name, request->name, sizeof meter.name);
        /* Whether precision is granted can depend on the period. */
        meter.pace.period = meter.code.precise && request->period ? request->period : 1 << 30;
        int cpu = first_cpu_of(&meter, chooser->online);
        if (cpu >= 0 && !try_meter(chooser, &meter, cpu, refusal ? NULL : &refusal))
            continue;
        meter.pace = pace_choose(request, &meter.code, chooser->options->rate_hz, chooser->notices);
        if (chooser->options->follow)
            pace_inherit(&meter.pace);
        if (meter.code.cpus)
            g_array_ref(meter.code.cpus);
        g_array_append_val(chooser->meters, meter);
    }
    if (chooser->meters->len == before) {
        g_propagate_error(error, g_steal_pointer(&refusal));
        return false;
    }
    if (refusal)
        g_ptr_array_add(chooser->notices,
                        g_strdup_printf("%s is not sampled on every type of core", request->name));
    return true;
}

static bool add_default(const Chooser *chooser, GError **error) {
    bool avoids = chooser->options->avoids_cycles;
    if (!avoids && add_event(chooser, &(EventRequest){.name = "cycles"}, NULL))
        return true;
    const char *cause = avoids ? "the hardware counter for cycles did not count"
                               : "this machine has no hardware counter for cycles (no PMU)";
    g_ptr_array_add(chooser->notices, g_strdup_printf("%s, so cpu-clock is sampled", cause));
    return add_event(chooser, &(EventRequest){.name = "cpu-clock"}, error);
}

static bool add_requested(const Chooser *chooser, GError **error) {
    const GArray *events = chooser->options->events;
    g_autoptr(GError) problem = NULL;
    for (guint i = 0; i < events->len; i++) {
        const EventRequest *request = &g_array_index(events, EventRequest, i);
        g_clear_error(&problem);
        if (add_event(chooser, request, &problem))
            continue;
        if (!request->optional || !error_is(problem, ERROR_UNSUPPORTED)) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        g_ptr_array_add(chooser->notices,
                        g_strdup_printf("%s is left out: this CPU lacks it", request->name));
    }
    if (chooser->meters->len == 0)
        g_propagate_error(error, g_steal_pointer(&problem));
    return chooser->meters->len > 0;
}

static void meter_clear(void *meter) {
    g_clear_pointer(&((SamplerMeter *)meter)->code.cpus, g_array_unref);
    task_counts_free(((SamplerMeter *)meter)->task_counts);
}

/* With less precision, two events can become the same one, which would be counted twice. */
static void remove_twins(GArray *meters) {
    const SamplerMeter *all = (const SamplerMeter *)meters->data;
    for (guint later = meters->len; later-- > 0;) {
        for (guint m = 0; m < later; m++) {
            if (all[m].variant == all[later].variant && g_str_equal(all[m].name, all[later].name)) {
                g_array_remove_index(meters, later);
                break;
            }
        }
    }
}

GArray *meters_choose(const Broker *broker, const SamplerOptions *options, const GArray *online,
                      uint32_t flags, GPtrArray *notices, GError **error) {
    g_autoptr(GArray) meters = g_array_new(FALSE, FALSE, sizeof(SamplerMeter));
    g_array_set_clear_func(meters, meter_clear);
    Chooser chooser = {broker, options, online, flags, notices, meters};
    bool chosen =
        options->events->len ? add_requested(&chooser, error) : add_default(&chooser, error);
    remove_twins(meters);
    return chosen ? g_steal_pointer(&meters) : NULL;
}
