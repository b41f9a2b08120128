/* The perf events of one sampling run. Each online CPU has a ring of samples, which all its
 * events share, and a ring of task records. drain.h reads them. */
#pragma once

#include "kernel-interface/bpf/helper_records.h"
#include "kernel-interface/broker/broker.h"
#include "kernel-interface/events/periods.h"
#include "kernel-interface/records/ring.h"
#include "kernel-interface/sampling/task_counts.h"

#define RING_MAX_BYTES_PER_CPU (4u << 20)

typedef struct {
    const GArray *events; /* EventRequest; empty for cycles, or else cpu-clock */
    const GArray *counts; /* EventRequest: those to count and not sample; may be NULL */
    bool counts_default;  /* also count cycles and instructions, where they fit */
    bool avoids_cycles;   /* they were found not to count, so the default is cpu-clock */
    uint32_t rate_hz;
    StackMode stacks;
    uint16_t stack_bytes;
    bool wants_helper;          /* the in-kernel one, if it can be had */
    uint32_t whole_stack_bytes; /* with it, a stack that ends within this is taken whole */
    uint64_t ring_memory_bytes;
    /* A command, or 0. Where the whole machine may be sampled it is, since inherited events miss
     * brief threads; the caller must then pick out the command's samples. */
    pid_t follow;
    bool cgroup_ids; /* wanted in samples, if the kernel can */
} SamplerOptions;

/* An event on one type of core. */
typedef struct {
    char name[EVENT_NAME_MAX + 1];
    uint32_t variant;
    uint32_t group; /* as in EventRequest */
    EventCode code;
    Pace pace;
    uint64_t throttled_ns; /* since the last reading, summed over CPUs */
    const char *silence;   /* why it opened and yet does not count, by the last reading; or NULL */
    bool overran; /* a burst was throttled or lost since the last reading, so read again soon */
    uint64_t own_samples;    /* a recorded command's since the last reading; set by the reader */
    TaskCounts *task_counts; /* of a followed command; or NULL */
} SamplerMeter;

typedef struct {
    uint64_t count, enabled_ns, running_ns, lost;
} CounterValue;

typedef struct {
    int fd;          /* -1 on a CPU of another type */
    bool has_leader; /* which turns it on and off */
    bool in_burst;   /* by the time between its last two samples */
    uint64_t id;
    uint64_t unweighed; /* events that its samples have had beyond whole periods; see weights.h */
    CounterValue last;
    uint64_t sampled_ns;      /* the time of its last sample */
    uint64_t throttled_ns;    /* since the last reading */
    uint64_t throttled_at_ns; /* 0 while it is not */
} Counter;

typedef struct {
    int number;
    Counter tasks;
    Counter *counters; /* one for each meter */
    Counter helper;    /* the in-kernel helper's output; its `fd` is -1 without that */
    bool helper_writes;
    Ring task_ring, sample_ring;
    uint64_t notes_passed; /* the place in the sample ring up to which they were */
    uint64_t last_record_ns;
    uint64_t lost_in_records, lost_in_counters, lost_reported; /* samples */
    uint64_t dropped; /* by the PMU, which neither of those counts */
    bool is_crowded;  /* by the last reading, a sampled event had to share its counter */
} SamplerCpu;

/* The times of a hardware event on one CPU. Neither is 0, and they are equal unless it was
 * multiplexed. */
typedef struct {
    uint32_t meter;
    int cpu;
    uint64_t enabled_ns, running_ns;
} MeterCpuTime;

typedef struct Counted Counted; /* see counted.h */

typedef struct {
    GArray *meters;  /* SamplerMeter */
    GPtrArray *cpus; /* SamplerCpu * */
    uint32_t flags;  /* PerfFlags: what the kernel allowed */
    StackMode stacks;
    int poll_fd;                  /* readable when a ring is filling up */
    pid_t follow;                 /* as in PerfRequest: 0 if every process is sampled */
    HelperRefusal helper_refusal; /* empty unless the helper was wanted and is not in use */

    /* What the last reading found; see readings.h. */
    GArray *exact_counts; /* ExactCount */
    GArray *cpu_times;    /* MeterCpuTime */

    /* Private. */
    const Broker *broker;
    Counted *counted;
    Counter command_clock; /* of a command that is picked out of all samples; `fd` may be -1 */
    uint16_t stack_bytes;
    uint32_t whole_stack_bytes;
    int settings_fd, outputs_fd, discards_fd; /* the helper's maps */
    HelperDiscards discards; /* those that have been reported, or were from before */
    uint32_t task_ring_bytes, sample_ring_bytes;
    bool enabled;
    uint64_t stopped_ns;
    int hotplug_fd;
    char hotplug_mark[24];
    uint64_t checked_ns, gap_ns;
} Sampler;

/* Task records flow on return, and samples from sampler_enable(). `notices` gains a message for
 * each thing that was changed or left out. */
Sampler *sampler_open(const Broker *broker, const SamplerOptions *options, GPtrArray *notices,
                      GError **error);
void sampler_free(Sampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_free)

void sampler_enable(Sampler *sampler, bool enabled);
/* Whether sampling had been turned off by that time. */
bool sampler_stopped_by(const Sampler *sampler, uint64_t time_ns);
uint64_t sampler_ring_bytes(const Sampler *sampler);
/* How many events the meter has counted, whether or not they were sampled. */
uint64_t sampler_total(const Sampler *sampler, uint32_t meter);

static inline SamplerMeter *sampler_meter(const Sampler *sampler, uint32_t index) {
    return &g_array_index(sampler->meters, SamplerMeter, index);
}

/* Whether a CPU has come online, or been offline and come back: its events are then silent for
 * good, and its task records missing. Costs one read while no device has changed. */
bool sampler_cpus_changed(Sampler *sampler);
/* Makes the sampled CPUs the online ones. Drain and read the counters first. */
bool sampler_renew_cpus(Sampler *sampler, GError **error);

/* Whether the CPU's events have stopped counting time. */
bool sampler_cpu_is_dead(const Sampler *sampler, const SamplerCpu *cpu);
bool counter_read(const Counter *counter, CounterValue *value);
