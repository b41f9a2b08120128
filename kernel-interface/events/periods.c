#include "kernel-interface/events/periods.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include "kernel-interface/events/lockstep.h"
#include "kernel-interface/host/sysfs.h"
#include "lib/base/units.h"

#define RETUNE_MIN_BUSY_NS (100 * NS_PER_MS)
#define RETUNE_FACTOR 1.5
#define STEP_FACTOR 16
/* At this, 2 billion events a second reach the kernel's usual limit on interrupts. */
#define HARDWARE_LEAST_PERIOD 20000
#define CYCLES_MAX_HZ 5e9
#define CLOCK_MIN_PERIOD_NS 10000 /* the kernel's timer takes no less, and does not say so */

uint32_t pace_max_rate_hz(void) {
    int64_t limit = sysfs_read_number("/proc/sys/kernel/perf_event_max_sample_rate", 100000);
    return (uint32_t)CLAMP(limit, 1, INT32_MAX);
}

/* Orders of magnitude on a busy CPU. They hold for the first slice. */
static double guess_events_per_second(const char *name, const EventCode *code) {
    static const struct {
        const char *part;
        double per_second;
    } guesses[] = {
        {"fault", 2e4}, {"switch", 2e4}, {"migration", 1e3}, {"mis", 5e6}, {"ref", 5e7},
        {"br", 3e8},    {"inst", 2e9},   {"cycle", 2e9},     {"uop", 2e9},
    };
    if (code->unit == EVENT_COUNTS_CYCLES)
        return 2e9;
    g_autofree char *lower = g_ascii_strdown(name, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(guesses); i++)
        if (strstr(lower, guesses[i].part))
            return guesses[i].per_second;
    return 1e8;
}

/* Odd, so that it is less likely to keep step with a loop. AMD's precise sampling takes only
 * multiples of 16, so there it is an odd one of those. */
static uint64_t rounded(double period, const Pace *pace) {
    return pace->is_precise ? ((uint64_t)period / 16 | 1) * 16 : (uint64_t)period | 1;
}

static uint64_t period_for(double events_per_second, const Pace *pace) {
    return rounded(events_per_second * (double)pace->interval_ns / NS_PER_SECOND, pace);
}

Pace pace_choose(const EventRequest *request, const EventCode *code, uint32_t default_rate_hz,
                 GPtrArray *notices) {
    uint32_t limit_hz = pace_max_rate_hz();
    bool is_clock = code->unit == EVENT_COUNTS_NANOSECONDS;
    if (is_clock)
        limit_hz = MIN(limit_hz, NS_PER_SECOND / CLOCK_MIN_PERIOD_NS);
    if (request->period && (!is_clock || request->period >= NS_PER_SECOND / limit_hz))
        return (Pace){.period = request->period};

    Pace pace = {.rate_hz = request->rate_hz ? request->rate_hz : default_rate_hz};
    if (request->period || pace.rate_hz > limit_hz) {
        pace.rate_hz = limit_hz;
        g_ptr_array_add(notices, g_strdup_printf("%s is sampled at %" PRIu32 " Hz, the kernel's "
                                                 "limit (kernel.perf_event_max_sample_rate)",
                                                 request->name, limit_hz));
    }
    int cpu = code->cpus ? g_array_index(code->cpus, int, 0) : 0;
    uint64_t known = is_clock                            ? NS_PER_SECOND
                     : code->unit == EVENT_COUNTS_CYCLES ? sysfs_cpu_frequency_hz(cpu)
                                                         : 0;
    /* A CPU seldom keeps its highest frequency. But the machine's busy time tells the true one
     * only if every CPU counts, in both modes. */
    pace.guessed =
        known == 0 || (!is_clock && !code->cpus && !code->exclude_user && !code->exclude_kernel);
    pace.is_named_guess = known == 0;
    pace.of_cycles = code->unit == EVENT_COUNTS_CYCLES;
    pace.is_precise = code->precise > 0;
    pace.interval_ns = lockstep_free_interval_ns(pace.rate_hz);
    pace.period = is_clock ? pace.interval_ns
                  : known  ? period_for((double)known, &pace)
                           : period_for(guess_events_per_second(request->name, code), &pace);
    if (code->type != PERF_TYPE_SOFTWARE)
        pace.least_period = known ? pace.period / 8 : MIN(pace.period, HARDWARE_LEAST_PERIOD);
    return pace;
}

void pace_inherit(Pace *pace) {
    pace->floats = pace->is_named_guess;
    pace->guessed = false;
}

bool pace_is_burst(const Pace *pace, uint64_t between_ns) {
    return pace->guessed && pace->least_period && between_ns < pace->interval_ns / STEP_FACTOR;
}

uint64_t pace_after_burst(const Pace *pace) {
    return rounded((double)pace->period * STEP_FACTOR, pace);
}

uint64_t pace_retune(const Pace *pace, double count, uint64_t busy_ns) {
    if (!pace->guessed || busy_ns < RETUNE_MIN_BUSY_NS)
        return pace->period;
    double per_second = count * NS_PER_SECOND / (double)busy_ns;
    /* Some CPUs count cycles while idle too, so that only a busy slice tells their rate. */
    if (pace->of_cycles && per_second > CYCLES_MAX_HZ)
        return pace->period;
    double wanted = (double)period_for(per_second, pace);
    double now = (double)pace->period;
    if (wanted < now * RETUNE_FACTOR && wanted > now / RETUNE_FACTOR)
        return pace->period;
    /* An event that was rare in one slice may be common in the next, so go down by steps. */
    return rounded(MAX(MAX(wanted, now / STEP_FACTOR), (double)pace->least_period), pace);
}

uint64_t pace_least_after_brief_slice(const Pace *pace, double count, uint64_t elapsed_ns,
                                      uint64_t busy_ns) {
    if (pace->of_cycles || elapsed_ns == 0 || MAX(elapsed_ns, busy_ns) >= RETUNE_MIN_BUSY_NS)
        return 0;
    return pace_retune(pace, count, RETUNE_MIN_BUSY_NS);
}
