#include "kernel-interface/sampling/readings.h"

#include <linux/perf_event.h>

#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/sampling/counted.h"
#include "kernel-interface/sampling/counter_values.h"
#include "kernel-interface/sampling/sampler_helper.h"
#include "lib/base/units.h"

/* Far longer than it takes the kernel to give every multiplexed event a turn. */
#define SILENCE_MIN_NS (500 * NS_PER_MS)
#define TELLING_SAMPLES 20
#define MACHINE_RATE_FACTOR 4

/* Of one meter, over its CPUs. */
typedef struct {
    uint64_t count, enabled_ns, running_ns;
    double scaled;          /* the count, scaled by each CPU's share */
    const char *exact_name; /* NULL if its exact counts come from elsewhere */
    uint64_t starved_ns;    /* enabled on CPUs where it never had a counter */
    double missed;          /* events, while it was throttled */
} MeterSum;

/* The kernel writes the record of a loss only when the ring has space and there is more to
 * write. Since Linux 6.0 the counters show a loss at once. */
static uint64_t take_lost(SamplerCpu *cpu) {
    uint64_t before = cpu->lost_reported;
    cpu->lost_reported = MAX(cpu->lost_in_records, cpu->lost_in_counters) + cpu->dropped;
    return cpu->lost_reported - before;
}

static bool is_online(const SamplerCpu *cpu) {
    g_autoptr(GArray) online = sysfs_online_cpus();
    for (guint i = 0; online && i < online->len; i++)
        if (g_array_index(online, int, i) == cpu->number)
            return true;
    return !online;
}

/* Notes a meter's share of one CPU, and its exact count there. */
static void note_cpu(Sampler *sampler, SamplerCpu *cpu, uint32_t meter, CounterValue delta,
                     MeterSum *sum) {
    Counter *counter = &cpu->counters[meter];
    bool is_software = sampler_meter(sampler, meter)->code.type == PERF_TYPE_SOFTWARE;
    /* Running time that was read before its time enabled belongs to the next reading. */
    if (sampler->follow && !is_software && delta.running_ns > delta.enabled_ns)
        counter->last.running_ns -= delta.running_ns - delta.enabled_ns;
    if (is_software || counter_ran_throughout(delta.enabled_ns, delta.running_ns))
        delta.enabled_ns = delta.running_ns;
    cpu->is_crowded |= delta.running_ns < delta.enabled_ns;
    if (delta.running_ns > 0) {
        MeterCpuTime time = {meter, cpu->number, delta.enabled_ns, delta.running_ns};
        if (!is_software)
            g_array_append_val(sampler->cpu_times, time);
        sum->scaled += (double)delta.count * (double)delta.enabled_ns / (double)delta.running_ns;
    }
    if (counter->throttled_ns < delta.running_ns)
        delta.running_ns -= counter->throttled_ns;
    if (sum->exact_name)
        counter_add_exact(sampler->exact_counts, sum->exact_name,
                          sampler->follow ? EXACT_ALL_CPUS : cpu->number, delta);
}

static void read_cpu(Sampler *sampler, SamplerCpu *cpu, uint64_t elapsed_ns, MeterSum *sums,
                     SamplerReading *reading) {
    CounterValue tasks = counter_advance(&cpu->tasks);
    cpu->is_crowded = false;
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        if (cpu->counters[m].fd < 0)
            continue;
        CounterValue delta = counter_advance(&cpu->counters[m]);
        /* A followed task's events count as enabled also while it runs on another CPU. The event
         * for task records is never multiplexed, so it tells the time on this one. */
        uint64_t enabled_ns = sampler->follow ? tasks.running_ns : delta.enabled_ns;
        note_cpu(sampler, cpu, m, (CounterValue){delta.count, enabled_ns, delta.running_ns, 0},
                 &sums[m]);
        /* No other CPU's samples can stand for one that had no counter. */
        if (delta.running_ns == 0 && enabled_ns >= SILENCE_MIN_NS &&
            sampler_meter(sampler, m)->code.type != PERF_TYPE_SOFTWARE)
            sums[m].starved_ns += enabled_ns;
        else
            sums[m].enabled_ns += enabled_ns;
        sums[m].running_ns += delta.running_ns;
        sums[m].count += delta.count;
        /* A throttled event stops counting, while its running time goes on. */
        uint64_t throttled_ns = cpu->counters[m].throttled_ns;
        if (throttled_ns < delta.running_ns)
            sums[m].missed += (double)delta.count * (double)throttled_ns /
                              (double)(delta.running_ns - throttled_ns);
        cpu->counters[m].throttled_ns = 0;
        cpu->lost_in_counters += delta.lost;
    }
    reading->lost += take_lost(cpu);
    if (tasks.enabled_ns < elapsed_ns && sampler_cpu_is_dead(sampler, cpu) && is_online(cpu)) {
        reading->gap_ns += elapsed_ns - tasks.enabled_ns;
        /* A suspend takes CPUs away with no uevent, so the list of CPUs must be read again. */
        sampler->hotplug_mark[0] = '\0';
    }
}

/* The period for a recorded command's own rate. All other tasks are sampled with it too, so the
 * machine may be sampled only a few times faster than was asked. */
static uint64_t period_for_command(const SamplerMeter *meter, const MeterSum *sum, uint64_t busy_ns,
                                   uint64_t command_ns) {
    const Pace *pace = &meter->pace;
    if (command_ns == 0 ||
        (meter->own_samples < TELLING_SAMPLES && command_ns < TELLING_SAMPLES * pace->interval_ns))
        return pace->period;
    double scale = sum->count ? sum->scaled / (double)sum->count : 1;
    double own = (double)meter->own_samples * (double)pace->period * scale / (double)command_ns;
    double machine = sum->scaled / (double)MAX(busy_ns, command_ns);
    return pace_retune(pace, MAX(own, machine / MACHINE_RATE_FACTOR) * NS_PER_SECOND,
                       NS_PER_SECOND);
}

static void retune(Sampler *sampler, uint32_t index, const MeterSum *sum, uint64_t elapsed_ns,
                   uint64_t busy_ns, uint64_t command_ns) {
    SamplerMeter *meter = sampler_meter(sampler, index);
    if (sampler->follow || sum->running_ns == 0)
        return;
    if (meter->code.cpus)
        busy_ns = busy_ns / MAX(sampler->cpus->len, meter->code.cpus->len) * meter->code.cpus->len;
    uint64_t period = pace_retune(&meter->pace, sum->scaled, busy_ns);
    period =
        MAX(period, pace_least_after_brief_slice(&meter->pace, sum->scaled, elapsed_ns, busy_ns));
    if (sampler->command_clock.fd >= 0 && !meter->code.cpus)
        period = period_for_command(meter, sum, busy_ns, command_ns);
    if (meter->overran)
        period = MAX(period, pace_after_burst(&meter->pace));
    if (period == meter->pace.period)
        return;
    /* x86 refuses too short a period for some events, on all their CPUs alike. */
    for (guint i = 0; i < sampler->cpus->len; i++) {
        const SamplerCpu *cpu = sampler->cpus->pdata[i];
        if (cpu->counters[index].fd >= 0 &&
            kernel_perf_ioctl(cpu->counters[index].fd, PERF_EVENT_IOC_PERIOD, (uintptr_t)&period) ==
                0)
            meter->pace.period = period;
    }
}

static MeterReading reading_of(SamplerMeter *meter, const MeterSum *sum) {
    MeterReading reading = {
        .period = meter->pace.period, .enabled_ns = sum->enabled_ns, .running_ns = sum->running_ns};
    if (meter->code.type == PERF_TYPE_SOFTWARE ||
        counter_ran_throughout(sum->enabled_ns, sum->running_ns))
        reading.enabled_ns = reading.running_ns;
    if (meter->code.unit != EVENT_COUNTS_NANOSECONDS)
        reading.throttled = (uint64_t)(sum->missed / (double)meter->pace.period + 0.5);
    else if (meter->throttled_ns > 0)
        reading.throttled = MAX(meter->throttled_ns / meter->pace.period, 1);
    meter->throttled_ns = 0;
    return reading;
}

/* Returns the time of CPUs that went unsampled for it, if there is no other event. */
static uint64_t find_silence(Sampler *sampler, uint32_t index, const MeterSum *sums,
                             uint64_t busy_ns) {
    SamplerMeter *meter = sampler_meter(sampler, index);
    const MeterSum *sum = &sums[index];
    uint64_t count = 0; /* on every type of core, since any may have been the busy one */
    bool is_alone = true;
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        bool is_same = g_str_equal(sampler_meter(sampler, m)->name, meter->name);
        count += is_same ? sums[m].count : 0;
        is_alone &= is_same;
    }
    uint64_t worked_ns = sampler->follow ? sum->running_ns : MIN(busy_ns, sum->running_ns);
    bool is_hollow =
        count == 0 && worked_ns >= SILENCE_MIN_NS && counter_counts_all_work(&meter->code);
    if (is_hollow && sum->exact_name)
        counter_doubt_zeros(sampler->exact_counts, sum->exact_name);
    if (sum->starved_ns > 0)
        meter->silence = "on some CPUs it gets no counter, since other users hold them all";
    else if (is_hollow)
        meter->silence = "its counter stays at 0 on busy CPUs, as under some hypervisors";
    else if (sum->count > 0 && sum->enabled_ns >= SILENCE_MIN_NS)
        meter->silence = NULL;
    return is_alone ? sum->starved_ns + (is_hollow ? sum->enabled_ns : 0) : 0;
}

SamplerReading sampler_read(Sampler *sampler, uint64_t elapsed_ns, uint64_t busy_ns,
                            MeterReading *readings) {
    SamplerReading reading = {.lost = sampler_helper_take_discards(sampler),
                              .gap_ns = sampler->gap_ns};
    sampler->gap_ns = 0;
    uint64_t command_ns = counter_advance(&sampler->command_clock).count;
    g_autofree MeterSum *sums = g_new0(MeterSum, sampler->meters->len);
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        const SamplerMeter *meter = sampler_meter(sampler, m);
        if (counted_leaves_to_meter(sampler->counted, meter))
            sums[m].exact_name = counter_exact_name(meter->name, &meter->code, sampler->flags);
    }
    g_array_set_size(sampler->exact_counts, 0);
    g_array_set_size(sampler->cpu_times, 0);
    for (guint i = 0; i < sampler->cpus->len; i++)
        read_cpu(sampler, sampler->cpus->pdata[i], elapsed_ns, sums, &reading);
    reading.counts_yielded = counted_read(sampler->counted, elapsed_ns, busy_ns >= SILENCE_MIN_NS,
                                          sampler->exact_counts);
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        readings[m] = reading_of(sampler_meter(sampler, m), &sums[m]);
        bool was_silent = sampler_meter(sampler, m)->silence;
        reading.gap_ns += find_silence(sampler, m, sums, busy_ns);
        readings[m].fell_silent = !was_silent && sampler_meter(sampler, m)->silence;
        if (!sampler_meter(sampler, m)->silence)
            retune(sampler, m, &sums[m], elapsed_ns, busy_ns, command_ns);
        sampler_meter(sampler, m)->overran = false;
    }
    return reading;
}
