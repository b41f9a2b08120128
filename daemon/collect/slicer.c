#include "daemon/collect/slicer.h"

#include <linux/perf_event.h>

#include "daemon/collect/collector.h"
#include "daemon/log/log.h"
#include "daemon/slice/cpu_meters.h"
#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/sampling/readings.h"
#include "kernel-interface/sampling/weights.h"
#include "lib/exact/exact_counts.h"

/* A new program's file is best opened while it runs, so rings are drained sooner after one. */
#define QUIET_INTERVAL_NS NS_PER_SECOND
#define BUSY_INTERVAL_NS (100 * NS_PER_MS)
/* A new interpreter is about to map its library. Intervals begin at this, and double. */
#define HURRIED_INTERVAL_NS (2 * NS_PER_MS)
/* The first slice with a guessed period is short, to retune soon. */
#define TRIAL_SLICE_NS NS_PER_SECOND
/* A recorded command may be brief. Its first slice is this long, and the next ones double. */
#define COMMAND_TRIAL_SLICE_NS (20 * NS_PER_MS)
#define FLOATING_SLICE_NS (200 * NS_PER_MS)
#define LATE_NS (100 * NS_PER_MS)
#define CLOCK_STEP_NS (5 * (int64_t)NS_PER_MS)

struct Slicer {
    Collector *collector;
    Sampler *sampler;
    sd_event_source *timer, *rings, *execs;
    uint64_t hurried_interval_ns; /* 0 if there is no hurry */
    HostFacts host;
    uint64_t *meter_samples; /* of closed slices */
    bool begun;

    DrainTotals current;
    uint64_t start_ns, end_ns;
    uint64_t trial_ns;   /* the most that the next slice lasts; or 0 */
    uint64_t drained_ns; /* samples are counted up to here */
    int64_t wall_offset_ns;
    uint64_t read_ns, busy_ns, capacity_ns; /* at the last reading of the counters */
};

static uint32_t n_meters(const Slicer *slicer) {
    return slicer->sampler->meters->len;
}

/* The two clocks keep their distance unless one is stepped. Ignoring the jitter of reading them
 * lets slices start on the very second. */
static void follow_wall_clock(Slicer *slicer) {
    int64_t offset_ns = kernel_wall_ns() - (int64_t)kernel_monotonic_ns();
    if (ABS(offset_ns - slicer->wall_offset_ns) > CLOCK_STEP_NS)
        slicer->wall_offset_ns = offset_ns;
}

static int64_t wall_start_ns(const Slicer *slicer) {
    return MAX((int64_t)slicer->start_ns + slicer->wall_offset_ns, 0);
}

static void begin_slice(Slicer *slicer, uint64_t start_ns) {
    slicer->current.slice = open_slice_new(++slicer->collector->n_slices, start_ns,
                                           slicer->collector->config->slice_ns);
    for (uint32_t m = 0; m < n_meters(slicer); m++)
        slicer->current.slice->scales_by_cpu |=
            sampler_meter(slicer->sampler, m)->code.type != PERF_TYPE_SOFTWARE;
    slicer->current.lost_records = slicer->current.other_samples = 0;
    memset(slicer->current.meters, 0, n_meters(slicer) * sizeof(MeterTotals));
    follow_wall_clock(slicer);
    slicer->start_ns = start_ns;
    uint64_t length_ns = slicer->collector->config->slice_ns;
    slicer->end_ns = start_ns + length_ns - (uint64_t)wall_start_ns(slicer) % length_ns;
    if (slicer->trial_ns)
        slicer->end_ns = MIN(slicer->end_ns, start_ns + slicer->trial_ns);
    slicer->trial_ns *= slicer->collector->config->follow && slicer->trial_ns < length_ns ? 2 : 0;
}

static void read_cpu_time(Slicer *slicer, Slice *slice) {
    uint64_t busy_ns, capacity_ns;
    if (!sysfs_cpu_time(&busy_ns, &capacity_ns))
        return;
    /* Neither sum is sure to rise: CPUs go offline, and iowait is given back. */
    slice->capacity_ns = capacity_ns - MIN(slicer->capacity_ns, capacity_ns);
    slice->busy_ns = MIN(busy_ns - MIN(slicer->busy_ns, busy_ns), slice->capacity_ns);
    slicer->busy_ns = busy_ns;
    slicer->capacity_ns = capacity_ns;
}

static uint32_t slice_flags(const Slicer *slicer) {
    const Config *config = slicer->collector->config;
    return (config->per_cpu ? SLICE_PER_CPU : 0) | (config->follow ? SLICE_COMMAND : 0) |
           (slicer->sampler->stacks != STACKS_NONE ? SLICE_STACKS : 0) |
           (slicer->sampler->flags & PERF_USER_ONLY ? SLICE_USER_ONLY : 0);
}

/* The kernel does not say whose samples it lost. A recorded command has its share of them. */
static uint64_t own_share(const Slicer *slicer, uint64_t missed) {
    uint64_t own = slicer_open_samples(slicer), all = own + slicer->current.other_samples;
    return own == all ? missed : (missed * own + all - 1) / all;
}

static void close_slice(Slicer *slicer, uint64_t end_ns) {
    Manifest *manifest = slicer->current.slice->record->manifest;
    const HostFacts *host = &slicer->host;
    Slice slice = {
        .start_ns = wall_start_ns(slicer),
        .duration_ns = end_ns - slicer->start_ns,
        .host = manifest_add_host(manifest,
                                  &(Host){host->name, host->cpu, host->kernel, host->machine}),
        .flags = slice_flags(slicer),
        .lost_records = slicer->current.lost_records,
        .n_meters = n_meters(slicer),
    };
    read_cpu_time(slicer, &slice);
    uint64_t now_ns = kernel_monotonic_ns();
    g_autofree MeterReading *readings = g_new(MeterReading, slice.n_meters);
    for (uint32_t m = 0; m < slice.n_meters; m++)
        sampler_meter(slicer->sampler, m)->own_samples = slicer->current.meters[m].samples;
    SamplerReading reading =
        sampler_read(slicer->sampler, now_ns - slicer->read_ns, slice.busy_ns, readings);
    slicer->read_ns = now_ns;
    slice.lost = own_share(slicer, reading.lost);
    slice.gap_ns = reading.gap_ns;
    if (reading.counts_yielded)
        log_line(LOG_NOTICE,
                 "the default exact counts pause on CPUs that have no counter to spare; "
                 "name them with count to have them take turns with other events");

    Totals *totals = &slicer->collector->totals;
    g_autoptr(GArray) meters = g_array_new(FALSE, FALSE, sizeof(Meter));
    for (uint32_t m = 0; m < slice.n_meters; m++) {
        const MeterTotals *counted = &slicer->current.meters[m];
        Meter meter = {
            .event = sampler_meter(slicer->sampler, m)->name,
            .period = readings[m].period,
            .enabled_ns = readings[m].enabled_ns,
            .running_ns = readings[m].running_ns,
            .idle = counted->idle,
            .throttled = own_share(slicer, readings[m].throttled),
        };
        if (readings[m].fell_silent)
            collector_note_silence(slicer->collector, sampler_meter(slicer->sampler, m));
        slicer->meter_samples[m] += counted->samples;
        totals->samples += counted->samples;
        totals->throttled += meter.throttled;
        g_array_append_val(meters, meter);
    }
    totals->lost += slice.lost;
    cpu_meters_split(slicer->current.slice, meters, slicer->sampler->cpu_times);
    slice.n_meters = meters->len;
    uint32_t index = manifest_add_slice(manifest, &slice, (const Meter *)meters->data);
    exact_counts_set(manifest, manifest_slice(manifest, index), slicer->sampler->exact_counts);
    slicer->current.slice->closed = true;
    attribution_close_slice(slicer->collector->attribution, slicer->current.slice);
}

static void next_slice(Slicer *slicer, uint64_t at_ns) {
    if (!slicer->begun || at_ns == slicer->start_ns)
        return;
    OpenSlice *closed = slicer->current.slice;
    close_slice(slicer, at_ns);
    begin_slice(slicer, at_ns);
    waits_next_slice(slicer->current.waits, slicer->current.slice);
    outbox_add(slicer->collector->outbox, closed);
}

static void drain_until(Slicer *slicer, uint64_t until_ns) {
    attribution_drain(slicer->collector->attribution, slicer->sampler, until_ns, &slicer->current);
    slicer->drained_ns = until_ns;
}

static bool may_retune(const Slicer *slicer) {
    for (uint32_t m = 0; m < n_meters(slicer); m++)
        if (sampler_meter(slicer->sampler, m)->pace.guessed)
            return true;
    return false;
}

static bool has_overrun(const Slicer *slicer) {
    for (uint32_t m = 0; m < n_meters(slicer); m++)
        if (sampler_meter(slicer->sampler, m)->overran)
            return true;
    return false;
}

/* Counters can be read, and periods changed, only now. If the slice ended well before now, it
 * would get the scaling of later samples, and those would get a period that they were not taken
 * at. */
static uint64_t closing_time(const Slicer *slicer, uint64_t now_ns) {
    return may_retune(slicer) || now_ns - slicer->end_ns >= LATE_NS ? now_ns : slicer->end_ns;
}

/* Gives each floating period the value that suits the samples which are about to be drained. That
 * takes a new slice, so a period that is too long, which only costs samples, may last a while. */
static void suit_floating_periods(Slicer *slicer, uint64_t now_ns) {
    for (uint32_t m = 0; m < n_meters(slicer); m++) {
        const Pace *pace = &sampler_meter(slicer->sampler, m)->pace;
        uint64_t period = pace->floats ? weights_suited_period(slicer->sampler, m) : 0;
        bool is_old = now_ns - slicer->start_ns >= FLOATING_SLICE_NS;
        bool is_off = period * 2 >= pace->period * 3 || (is_old && period * 3 <= pace->period * 2);
        if (period > 0 && is_off && slicer->current.meters[m].samples > 0)
            next_slice(slicer, MAX(slicer->drained_ns, slicer->start_ns));
        if (period > 0 && slicer->current.meters[m].samples == 0)
            weights_set_period(slicer->sampler, m, period);
    }
}

/* Returns the moment up to which samples are counted. */
static uint64_t drain(Slicer *slicer) {
    /* A CPU that had no events gave no records, so the process table is doubted first. */
    bool cpus_changed = sampler_cpus_changed(slicer->sampler);
    if (cpus_changed) {
        attribution_doubt(slicer->collector->attribution);
        waits_doubt(slicer->current.waits);
    }

    uint64_t now_ns = kernel_monotonic_ns();
    suit_floating_periods(slicer, now_ns);
    while (slicer->begun && slicer->end_ns <= now_ns) {
        uint64_t end_ns = closing_time(slicer, now_ns);
        drain_until(slicer, end_ns);
        next_slice(slicer, end_ns);
    }
    drain_until(slicer, now_ns);
    if (cpus_changed || has_overrun(slicer) || open_slice_is_full(slicer->current.slice))
        next_slice(slicer, now_ns);

    if (cpus_changed) {
        g_autoptr(GError) error = NULL;
        if (!sampler_renew_cpus(slicer->sampler, &error))
            log_line(LOG_ERR, "a CPU that came online is not sampled: %s", error->message);
        log_line(LOG_INFO, "the online CPUs changed; %u are sampled", slicer->sampler->cpus->len);
        attribution_rescan(slicer->collector->attribution);
        /* A type of core lists only its online CPUs, and a type with none has no meter. */
        for (uint32_t m = 0; m < n_meters(slicer); m++)
            if (sampler_meter(slicer->sampler, m)->code.cpus)
                collector_mark_stale(slicer->collector);
    }
    return now_ns;
}

static void schedule(Slicer *slicer, uint64_t now_ns) {
    uint64_t hurry_ns = runtimes_take_hurry(attribution_runtimes(slicer->collector->attribution));
    bool is_busy =
        slicer->current.new_mappings || slicer->collector->config->mode == RUN_FOR_RECORD;
    uint64_t wait_ns =
        is_busy ? BUSY_INTERVAL_NS : CLAMP(hurry_ns, BUSY_INTERVAL_NS, QUIET_INTERVAL_NS);
    wait_ns = slicer->hurried_interval_ns ?: wait_ns;
    slicer->hurried_interval_ns *= slicer->hurried_interval_ns < BUSY_INTERVAL_NS / 2 ? 2 : 0;
    if (slicer->begun)
        wait_ns = MIN(wait_ns, slicer->end_ns - MIN(now_ns, slicer->end_ns));
    slicer->current.new_mappings = false;
    sd_event_source_set_time(slicer->timer, (uint64_t)kernel_timer_us() + wait_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(slicer->timer, SD_EVENT_ONESHOT);
}

void slicer_drain(Slicer *slicer) {
    schedule(slicer, drain(slicer));
    outbox_advance(slicer->collector->outbox);
}

void slicer_cut(Slicer *slicer) {
    next_slice(slicer, drain(slicer));
}

static int on_timer(sd_event_source *event_source, uint64_t time_us, void *data) {
    (void)event_source, (void)time_us;
    slicer_drain(data);
    return 0;
}

static int on_rings(sd_event_source *event_source, int fd, uint32_t events, void *data) {
    (void)event_source, (void)fd, (void)events;
    Slicer *slicer = data;
    drain_acknowledge(slicer->sampler);
    slicer_drain(slicer);
    return 0;
}

static int on_new_interpreter(sd_event_source *event_source, int fd, uint32_t events, void *data) {
    (void)event_source, (void)fd, (void)events;
    Slicer *slicer = data;
    slicer->hurried_interval_ns = HURRIED_INTERVAL_NS;
    slicer_drain(slicer);
    return 0;
}

Slicer *slicer_new(Collector *collector, Sampler *sampler) {
    Slicer *slicer = g_new(Slicer, 1);
    *slicer = (Slicer){
        .collector = collector,
        .sampler = sampler,
        .meter_samples = g_new0(uint64_t, sampler->meters->len),
        .current.waits = collector->waits,
        .current.meters = g_new(MeterTotals, sampler->meters->len),
    };
    host_facts_read(&slicer->host);
    begin_slice(slicer, kernel_monotonic_ns());
    int wake_fd = attribution_exec_wake_fd(collector->attribution);
    if (sd_event_add_time(collector->loop, &slicer->timer, CLOCK_MONOTONIC, 0, 1000, on_timer,
                          slicer) < 0 ||
        sd_event_add_io(collector->loop, &slicer->rings, sampler->poll_fd, EPOLLIN, on_rings,
                        slicer) < 0 ||
        (wake_fd >= 0 && sd_event_add_io(collector->loop, &slicer->execs, wake_fd,
                                         EPOLLIN | EPOLLET, on_new_interpreter, slicer) < 0))
        g_error("cannot add to the event loop");
    return slicer;
}

void slicer_begin(Slicer *slicer) {
    drain(slicer);
    open_slice_free(slicer->current.slice);
    waits_prepare(slicer->current.waits);
    if (may_retune(slicer))
        slicer->trial_ns =
            slicer->collector->config->follow ? COMMAND_TRIAL_SLICE_NS : TRIAL_SLICE_NS;
    begin_slice(slicer, kernel_monotonic_ns());

    g_autofree MeterReading *readings = g_new(MeterReading, n_meters(slicer));
    sampler_read(slicer->sampler, 0, 0, readings);
    read_cpu_time(slicer, &(Slice){0});
    slicer->read_ns = slicer->start_ns;
    slicer->begun = true;
    sampler_enable(slicer->sampler, true);
    waits_start(slicer->current.waits, slicer->current.slice);
    schedule(slicer, slicer->start_ns);
}

void slicer_end(Slicer *slicer) {
    sampler_enable(slicer->sampler, false);
    waits_stop(slicer->current.waits);
    if (slicer->begun)
        slicer_cut(slicer);
    waits_end(slicer->current.waits);
    open_slice_free(slicer->current.slice);
    sd_event_source_disable_unref(slicer->timer);
    sd_event_source_disable_unref(slicer->rings);
    sd_event_source_disable_unref(slicer->execs);
    sampler_free(slicer->sampler);
    host_facts_clear(&slicer->host);
    g_free(slicer->current.meters);
    g_free(slicer->meter_samples);
    g_free(slicer);
}

const Sampler *slicer_sampler(const Slicer *slicer) {
    return slicer->sampler;
}

uint64_t slicer_meter_samples(const Slicer *slicer, uint32_t meter) {
    return slicer->meter_samples[meter] + slicer->current.meters[meter].samples;
}

uint64_t slicer_open_samples(const Slicer *slicer) {
    uint64_t samples = 0;
    for (uint32_t m = 0; m < n_meters(slicer); m++)
        samples += slicer->current.meters[m].samples;
    return samples;
}
