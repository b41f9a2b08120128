#include "lib/format/count_order.h"

#include "lib/base/radix_sort.h"

static uint64_t caller_of(const void *count) {
    return ((const RecordCount *)count)->caller;
}

static uint64_t offset_of(const void *count) {
    return ((const RecordCount *)count)->offset;
}

static uint64_t task_meter_cpu_of(const void *item) {
    const RecordCount *count = item;
    return (uint64_t)count->task << 32 | (uint64_t)count->meter << 16 |
           (uint16_t)(count->cpu - INT16_MIN);
}

static uint64_t image_of(const void *count) {
    return ((const RecordCount *)count)->image;
}

void record_counts_sort(GArray *counts) {
    radix_sort(counts->data, counts->len, sizeof(RecordCount), caller_of);
    radix_sort(counts->data, counts->len, sizeof(RecordCount), offset_of);
    radix_sort(counts->data, counts->len, sizeof(RecordCount), task_meter_cpu_of);
    radix_sort(counts->data, counts->len, sizeof(RecordCount), image_of);
}

void record_counts_sum(GArray *counts) {
    record_counts_sort(counts);
    RecordCount *rows = (void *)counts->data;
    guint n = 0;
    for (guint i = 0; i < counts->len; i++) {
        RecordCount *last = n > 0 ? &rows[n - 1] : NULL;
        if (last && last->offset == rows[i].offset && last->caller == rows[i].caller &&
            last->image == rows[i].image && task_meter_cpu_of(last) == task_meter_cpu_of(&rows[i]))
            last->samples += rows[i].samples;
        else
            rows[n++] = rows[i];
    }
    g_array_set_size(counts, n);
}
