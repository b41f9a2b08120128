#include "tests/simulation/kernel/work.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/units.h"
#include "tests/simulation/kernel/crowd.h"
#include "tests/simulation/kernel/folder.h"
#include "tests/simulation/kernel/host.h"
#include "tests/simulation/kernel/tasks.h"
#include "tests/simulation/kernel/turns.h"

/* In the past, so that to the daemon every real file is older than any mapping of it. */
#define FIRST_WALL_NS INT64_C(1577836800250000000) /* 2020-01-01 00:00:00.25 UTC */
#define FIRST_UPTIME_NS (100 * NS_PER_SECOND)

typedef struct {
    Running running;
    uint64_t address;
    GArray *cpus;         /* int */
    bool crowded;         /* the crowd says who runs, and where */
    uint64_t caller;      /* of a place in the kernel; or 0 */
    bool skids;           /* events in user code are sampled too */
    bool in_entry;        /* the place in the kernel has no caller there */
    uint64_t interrupted; /* where the interrupt came, after a precise sample; or 0 */
    uint64_t words[2];    /* of the user's stack */
} Work;

static uint64_t tick_ns = NS_PER_SECOND;
/* The sum of the script's durations. Records and turns take the clock some nanoseconds ahead. */
static uint64_t script_ns = FIRST_UPTIME_NS;
static uint64_t busy_ns, softirq_ns, capacity_ns;

static Rule *rule_of(const Event *event) {
    return machine_rule(machine, event->attr.type, event->attr.config);
}

static bool counts_at(const Event *event, uint64_t address) {
    return !(event->attr.sample_type & PERF_SAMPLE_RAW) &&
           !(address == GUEST_ADDRESS && event->attr.exclude_guest) &&
           !(address > INT64_MAX ? event->attr.exclude_kernel : event->attr.exclude_user);
}

static bool samples_at(const Event *event, uint64_t address) {
    return event->attr.sample_period != 0 && counts_at(event, address);
}

static void take_sample(Event *event, const Work *work) {
    Stack room,
        *stack = work->crowded && (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN) ? &room : NULL;
    uint64_t address = work->crowded ? crowd_sample(event->cpu, stack) : work->address;
    if (work->caller) {
        room = (Stack){.kernel = {address, work->caller},
                       .n_kernel = 2,
                       .bytes = (const uint8_t *)&work->caller,
                       .n_bytes = sizeof work->caller};
        if (work->caller <= INT64_MAX) {
            room.kernel[1] = host_address("do_syscall_64");
            room.n_kernel = work->in_entry ? 1 : 2;
            for (size_t i = 0; i < SAMPLED_REGISTERS; i++)
                room.registers[i] = work->caller;
        }
        stack = &room;
    }
    if (work->interrupted) {
        if (!work->caller)
            room = (Stack){.bytes = (const uint8_t *)work->words, .n_bytes = sizeof work->words};
        for (size_t i = 0; !work->caller && i < SAMPLED_REGISTERS; i++)
            room.registers[i] = address;
        *(work->interrupted > INT64_MAX ? room.kernel : &room.user) = work->interrupted;
        room.n_kernel = MAX(room.n_kernel, (size_t)(work->interrupted > INT64_MAX));
        stack = &room;
    }
    if (rings_write_sample(event, &work->running, address, stack)) {
        rule_of(event)->samples++;
        rule_of(event)->periods += event->attr.sample_period;
    }
    /* A real daemon would still be draining when the other CPUs of this step woke it. */
    if (!work->crowded)
        turn_give_if_wanted();
}

static void count(Event *event, const Work *work, uint64_t ns) {
    const Rule *rule = rule_of(event);
    unsigned __int128 counted =
        (unsigned __int128)rule->per_second * machine_share(machine, event) * ns;
    event->count += counted;
    if (event->attr.sample_period == 0)
        return;
    if (event->rate_hz) {
        uint64_t period = MAX(rule->per_second / event->rate_hz, 1);
        event->since_sample *= period == event->attr.sample_period;
        event->attr.sample_period = period;
    }
    event->since_sample += counted;
    for (unsigned __int128 period;
         event->since_sample >=
         (period = (unsigned __int128)event->attr.sample_period * EVENT_SCALE);) {
        event->since_sample -= period;
        take_sample(event, work);
    }
}

static void pass_enabled_time(uint64_t ns) {
    for (int cpu = 0; cpu < MACHINE_CPUS_MAX; cpu++) {
        capacity_ns += machine->cpus[cpu].online ? ns : 0;
        FOR_EACH_LIVE_EVENT(cpu) {
            event->enabled_ns += ns;
            event->running_percent_ns += ns * machine_share(machine, event);
        }
    }
}

static uint64_t until_tick_ns(void) {
    return tick_ns - (script_ns + (uint64_t)machine->wall_offset_ns) % tick_ns;
}

/* Time goes in steps that end at ticks of the wall clock, where the daemon's timer would fire. The
 * samples of a step bear the time of its start. `work` is NULL if no CPU is busy. */
static void pass_time(uint64_t ns, Work *work) {
    while (ns > 0) {
        uint64_t step_ns = MIN(ns, until_tick_ns());
        if (work && work->crowded)
            step_ns = MIN(step_ns, CROWD_STEP_NS);
        bool ticks = step_ns == until_tick_ns();
        for (guint i = 0; work && i < work->cpus->len; i++) {
            if (work->crowded)
                work->running = *crowd_schedule(g_array_index(work->cpus, int, i));
            busy_ns += work->running.tid ? step_ns : 0;
            if (!work->running.tid && work->address == host_address("net_rx_action"))
                softirq_ns += step_ns;
            FOR_EACH_LIVE_EVENT(g_array_index(work->cpus, int, i)) {
                if (counts_at(event, work->address))
                    count(event, work, step_ns);
            }
        }
        pass_enabled_time(step_ns);
        script_ns += step_ns;
        machine->monotonic_ns = MAX(machine->monotonic_ns, script_ns);
        ns -= step_ns;
        if (ticks)
            turn_give();
        else
            turn_give_if_wanted();
    }
}

static Work work_of(Line *line) {
    Work work = {.running = tasks_running(line_word(line, 0)),
                 .address = host_address(line_word(line, 1)),
                 .cpus = cpus_of(line_option(line, "cpu", "0")),
                 .skids = line_switch(line, "skid", false)};
    work.caller = host_address(line_option(line, "caller", "0"));
    work.in_entry = line_switch(line, "entry", false);
    work.interrupted = host_address(line_option(line, "interrupted", "0"));
    work.words[0] = host_address(line_option(line, "top", "0"));
    work.words[1] = host_address(line_option(line, "second", "0"));
    for (guint i = 0; i < work.cpus->len; i++)
        if (!machine->cpus[g_array_index(work.cpus, int, i)].online)
            die("a CPU is offline");
    return work;
}

static void run_run(Line *line) {
    Work work = work_of(line);
    pass_time(duration_of(line_word(line, 2)), &work);
    g_array_unref(work.cpus);
}

static void run_bustle(Line *line) {
    g_autoptr(GArray) cpus = g_array_new(FALSE, FALSE, sizeof(int));
    for (int cpu = 0; cpu < MACHINE_CPUS_MAX; cpu++)
        if (machine->cpus[cpu].online)
            g_array_append_val(cpus, cpu);
    pass_time(duration_of(line_word(line, 0)), &(Work){.cpus = cpus, .crowded = true});
}

static void run_sample(Line *line) {
    Work work = work_of(line);
    uint64_t n = number_of(line_word(line, 2));
    for (guint i = 0; i < work.cpus->len; i++) {
        FOR_EACH_LIVE_EVENT(g_array_index(work.cpus, int, i)) {
            for (uint64_t taken = 0; taken < n && samples_at(event, work.skids ? 0 : work.address);
                 taken++)
                take_sample(event, &work);
        }
    }
    machine->monotonic_ns++;
    g_array_unref(work.cpus);
}

void work_rest(uint64_t ns) {
    pass_time(ns, NULL);
}

static void run_wait(Line *line) {
    work_rest(duration_of(line_word(line, 0)));
}

static void record_throttling(const Rule *rule, int cpu, uint32_t type) {
    FOR_EACH_LIVE_EVENT(cpu) {
        uint64_t id = event - machine->events, fields[] = {machine->monotonic_ns, id, id};
        if (rule_of(event) == rule)
            rings_write(event, &(Running){0}, type, 0, fields, sizeof fields, NULL);
    }
}

static void run_throttle(Line *line) {
    const Rule *rule = host_rule(line_word(line, 0));
    record_throttling(rule, host_cpu(line), PERF_RECORD_THROTTLE);
    pass_time(duration_of(line_word(line, 1)), NULL);
    record_throttling(rule, host_cpu(line), PERF_RECORD_UNTHROTTLE);
}

static void run_drop(Line *line) {
    const Rule *rule = host_rule(line_word(line, 0));
    uint64_t n = number_of(line_word(line, 1));
    FOR_EACH_LIVE_EVENT(host_cpu(line)) {
        if (rule_of(event) == rule)
            rings_write(event, &(Running){0}, PERF_RECORD_LOST_SAMPLES, 0, &n, sizeof n, NULL);
    }
}

static void run_tick(Line *line) {
    tick_ns = MAX(duration_of(line_word(line, 0)), NS_PER_US);
}

static void run_step(Line *line) {
    const char *text = line_word(line, 0);
    machine->wall_offset_ns +=
        text[0] == '-' ? -(int64_t)duration_of(text + 1) : (int64_t)duration_of(text);
}

static void run_suspend(Line *line) {
    machine->suspended_ns += duration_of(line_word(line, 0));
    run_step(line);
}

static void run_account(Line *line) {
    const Rule *rule = host_rule(line_word(line, 0));
    printf("%" PRIu64 " %" PRIu64 "\n", rule->samples, rule->periods);
    fflush(stdout);
}

void work_publish(void) {
    uint64_t unit_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
    g_autofree char *text = g_strdup_printf(
        "cpu  %" PRIu64 " 0 0 %" PRIu64 " 0 0 %" PRIu64 " 0 0 0\n", busy_ns / unit_ns,
        (capacity_ns - MIN(busy_ns + softirq_ns, capacity_ns)) / unit_ns, softirq_ns / unit_ns);
    folder_put(text, "/proc/stat");
}

void work_boot(void) {
    machine->monotonic_ns = FIRST_UPTIME_NS;
    machine->wall_offset_ns = FIRST_WALL_NS - (int64_t)FIRST_UPTIME_NS;
}

const Command work_commands[] = {
    {"run", run_run},
    {"sample", run_sample},
    {"wait", run_wait},
    {"throttle", run_throttle},
    {"tick", run_tick},
    {"step", run_step},
    {"suspend", run_suspend},
    {"account", run_account},
    {"bustle", run_bustle},
    {"drop", run_drop},
    {NULL, NULL},
};
