/* Counts the samples that the kernel discards without running the sample program, and without
 * counting them as lost. It does that while the CPU is in a tracing program or in a call on a map.
 *
 * An event overflows at fixed steps: of time for a clock, and of its count for a counter. Each run
 * notes the next step, so the next run can tell how many were passed over. An event that was
 * started again in between is off those steps, and proves nothing. */
#pragma once

#include "kernel-interface/bpf/helper_records.h"
#include "kernel-interface/bpf/programs/kernel_types.h"

#define EVENTS_PER_CPU 16     /* ids are given out in turn, so a CPU's events rarely share a slot */
#define SOFTWARE_CONTEXT 1    /* of a PMU; the type in a clock's attribute varies */
#define SOFTWARE_TASK_CLOCK 1 /* the CPU clock is 0 */

typedef struct {
    uint64_t event_id, period, next;
} Overflow;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, EVENTS_PER_CPU);
    __type(key, uint32_t);
    __type(value, Overflow);
} overflows SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, HelperDiscards);
} discards SEC(".maps");

/* Call it last, since a clock's timer is set again from the time at which its interrupt ends. */
static __noinline void count_discards(const struct perf_event *event) {
    Overflow now = {BPF_CORE_READ(event, id), BPF_CORE_READ(event, hw.sample_period), 0};
    Overflow *last = bpf_map_lookup_elem(&overflows, &(uint32_t){now.event_id % EVENTS_PER_CPU});
    HelperDiscards *total = bpf_map_lookup_elem(&discards, &(uint32_t){0});
    const struct perf_event_attr *attr = __builtin_preserve_access_index(&event->attr);
    bool is_software = BPF_CORE_READ(event, pmu, task_ctx_nr) == SOFTWARE_CONTEXT;
    /* A clock that samples one mode passes over the other's steps. */
    if (!last || !total || now.period == 0 ||
        (is_software && (BPF_CORE_READ(attr, config) > SOFTWARE_TASK_CLOCK ||
                         BPF_CORE_READ_BITFIELD_PROBED(attr, exclude_user) ||
                         BPF_CORE_READ_BITFIELD_PROBED(attr, exclude_kernel))))
        return;
    uint64_t step = is_software ? BPF_CORE_READ(event, hw.hrtimer._softexpires)
                                : BPF_CORE_READ(event, count.a.a.counter) +
                                      BPF_CORE_READ(event, hw.period_left.a.a.counter);
    uint64_t late = is_software ? bpf_ktime_get_ns() - step : 0;
    now.next = step + (late / now.period + 1) * now.period;
    if (last->event_id == now.event_id && last->period == now.period && step > last->next &&
        (step - last->next) % now.period == 0) {
        __sync_fetch_and_add(&total->samples, (step - last->next) / now.period);
        __sync_fetch_and_add(&total->gaps, 1);
    }
    *last = now;
}
