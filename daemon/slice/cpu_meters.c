#include "daemon/slice/cpu_meters.h"

#include "lib/base/order.h"

/* The shares of one meter's CPUs differ by less than this factor. */
#define ALIKE 1.01

static double share_of(const MeterCpuTime *time) {
    return (double)time->running_ns / (double)time->enabled_ns;
}

static int compare_times(const void *left, const void *right) {
    const MeterCpuTime *a = left, *b = right;
    return ORDER(a->meter, b->meter) ?: ORDER(share_of(b), share_of(a));
}

static void *key_of(uint32_t meter, int cpu) {
    return GUINT_TO_POINTER(meter << 16 | (uint16_t)cpu);
}

void cpu_meters_split(OpenSlice *slice, GArray *meters, GArray *times) {
    g_array_sort(times, compare_times);
    const MeterCpuTime *first = NULL;
    guint number = 0;
    for (guint i = 0; i < times->len; i++) {
        const MeterCpuTime *time = &g_array_index(times, MeterCpuTime, i);
        bool is_new_event = !first || first->meter != time->meter;
        if (is_new_event ||
            (share_of(time) * ALIKE < share_of(first) && meters->len < METER_SEEN_WAIT)) {
            const Meter *whole = &g_array_index(meters, Meter, time->meter);
            number = is_new_event ? time->meter : meters->len;
            if (!is_new_event)
                g_array_append_vals(meters,
                                    &(Meter){.event = whole->event, .period = whole->period}, 1);
            g_array_index(meters, Meter, number).enabled_ns = 0;
            g_array_index(meters, Meter, number).running_ns = 0;
            first = time;
        }
        g_array_index(meters, Meter, number).enabled_ns += time->enabled_ns;
        g_array_index(meters, Meter, number).running_ns += time->running_ns;
        if (number == time->meter)
            continue;
        slice->cpu_meters = slice->cpu_meters ?: g_hash_table_new(NULL, NULL);
        g_hash_table_insert(slice->cpu_meters, key_of(time->meter, time->cpu),
                            GUINT_TO_POINTER(number));
    }
}

void cpu_meters_assign(OpenSlice *slice) {
    bool keeps_cpus = manifest_slice(slice->record->manifest, 0)->flags & SLICE_PER_CPU;
    GArray *counts = slice->record->counts;
    for (guint i = 0; i < counts->len; i++) {
        RecordCount *count = &g_array_index(counts, RecordCount, i);
        void *number = slice->cpu_meters ? g_hash_table_lookup(slice->cpu_meters,
                                                               key_of(count->meter, count->cpu))
                                         : NULL;
        if (number)
            count->meter = (uint16_t)GPOINTER_TO_UINT(number);
        if (!keeps_cpus)
            count->cpu = CPU_ANY;
    }
}
