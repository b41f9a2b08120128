#include "lib/exact/exact_counts.h"

#include "lib/base/order.h"
#include "lib/format/bytes.h"

#define NAME_MAX_BYTES 320 /* with its scale and NUL */

typedef enum {
    COUNTS,
    CPUS,
    ENABLED,
    NOT_RUNNING,
    UNCOUNTED,
    N_COLUMNS
} Column;

static uint64_t sum_of(uint64_t a, uint64_t b) {
    return a + MIN(b, UINT64_MAX - a);
}

void exact_value_add(ExactValue *sum, const ExactValue *value) {
    sum->count = sum_of(sum->count, value->count);
    sum->enabled_us = sum_of(sum->enabled_us, value->enabled_us);
    sum->running_us = sum_of(sum->running_us, value->running_us);
    sum->uncounted_us = sum_of(sum->uncounted_us, value->uncounted_us);
}

static int compare_counts(const void *left, const void *right) {
    const ExactCount *a = left, *b = right;
    return strcmp(a->event, b->event) ?: ORDER(a->cpu, b->cpu);
}

static void sort_and_sum(GArray *counts) {
    g_array_sort(counts, compare_counts);
    ExactCount *all = (ExactCount *)counts->data;
    guint n = 0;
    for (guint i = 0; i < counts->len; i++)
        if (n > 0 && compare_counts(&all[n - 1], &all[i]) == 0)
            exact_value_add(&all[n - 1].value, &all[i].value);
        else
            all[n++] = all[i];
    g_array_set_size(counts, n);
}

static const ExactCount before_first = {.cpu = EXACT_ALL_CPUS - 1};

static uint64_t column_value(Column column, const ExactCount *count, const ExactCount *previous) {
    const ExactValue *value = &count->value;
    uint64_t not_running_us = value->enabled_us - MIN(value->running_us, value->enabled_us);
    switch (column) {
    case COUNTS:
        return zigzag((int64_t)(value->count - previous->value.count));
    case CPUS:
        return (uint64_t)(count->cpu - previous->cpu - 1);
    case ENABLED:
        return zigzag((int64_t)(value->enabled_us - previous->value.enabled_us));
    case NOT_RUNNING:
        return not_running_us;
    default:
        return MIN(value->uncounted_us, not_running_us);
    }
}

static void put_event(GString *out, const ExactCount *counts, guint n) {
    put_span(out, counts->event, strlen(counts->event) + 1);
    g_autoptr(GString) values = g_string_new(NULL);
    for (Column column = 0; column < N_COLUMNS; column++) {
        size_t needed = 0;
        for (guint i = 0; i < n; i++) {
            uint64_t value = column_value(column, &counts[i], i ? &counts[i - 1] : &before_first);
            put_varint(values, value);
            needed = value || column == COUNTS ? values->len : needed;
        }
        put_span(out, values->str, needed);
        g_string_truncate(values, 0);
    }
}

void exact_counts_set(Manifest *manifest, Slice *slice, GArray *counts) {
    sort_and_sum(counts);
    const ExactCount *all = (const ExactCount *)counts->data;
    g_autoptr(GString) out = g_string_new(NULL);
    for (guint first = 0, end = 0; first < counts->len; first = end) {
        while (end < counts->len && g_str_equal(all[end].event, all[first].event))
            end++;
        put_event(out, &all[first], end - first);
    }
    /* A bucket is set again for each of its slices. */
    GPtrArray *kept = manifest->packed;
    if (slice->exact.size > 0 && kept->len > 0 && kept->pdata[kept->len - 1] == slice->exact.data)
        g_ptr_array_set_size(kept, (gint)kept->len - 1);
    slice->exact = manifest_keep(manifest, (Packed){(const uint8_t *)out->str, out->len});
}

/* Zeros at the end of a column are not stored. */
static uint64_t next_below(Cursor *column, uint64_t limit) {
    return cursor_left(column) > 0 ? cursor_below(column, limit) : 0;
}

static bool get_event(Cursor *in, const char *event, GArray *counts) {
    Cursor columns[N_COLUMNS];
    for (Column column = 0; column < N_COLUMNS; column++)
        columns[column] = cursor_span(in);
    ExactCount count = before_first;
    count.event = event;
    ExactValue *value = &count.value;
    while (cursor_left(&columns[COUNTS]) > 0) {
        value->count += (uint64_t)cursor_signed(&columns[COUNTS]);
        count.cpu += 1 + (int32_t)next_below(&columns[CPUS], EXACT_CPU_LIMIT + 1);
        if (cursor_left(&columns[ENABLED]) > 0)
            value->enabled_us += (uint64_t)cursor_signed(&columns[ENABLED]);
        uint64_t not_running_us = next_below(&columns[NOT_RUNNING], sum_of(value->enabled_us, 1));
        value->running_us = value->enabled_us - not_running_us;
        value->uncounted_us = next_below(&columns[UNCOUNTED], not_running_us + 1);
        if (count.cpu >= EXACT_CPU_LIMIT)
            return false;
        g_array_append_val(counts, count);
    }
    for (Column column = 0; column < N_COLUMNS; column++)
        if (columns[column].failed || cursor_left(&columns[column]) > 0)
            return false;
    return true;
}

bool exact_counts_get(const Slice *slice, GArray *counts, GError **error) {
    guint before = counts->len;
    Cursor in = cursor_over(slice->exact.data, slice->exact.size);
    for (const char *previous = ""; cursor_left(&in) > 0;) {
        Cursor name = cursor_span(&in);
        const char *event = (const char *)name.at;
        size_t size = cursor_left(&name);
        if (size > NAME_MAX_BYTES || strnlen(event, size) + 1 != size ||
            strcmp(event, previous) <= 0 || !get_event(&in, event, counts)) {
            g_array_set_size(counts, before);
            return FAIL(error, ERROR_DAMAGED, "has malformed exact counts");
        }
        previous = event;
    }
    return true;
}

void exact_counts_merge(Manifest *buckets, Slice *bucket, const Slice *slice, ExactDetail detail) {
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(ExactCount));
    exact_counts_get(bucket, counts, NULL);
    exact_counts_get(slice, counts, NULL);
    for (guint i = 0; detail == EXACT_SUM_OF_CPUS && i < counts->len; i++)
        g_array_index(counts, ExactCount, i).cpu = EXACT_ALL_CPUS;
    exact_counts_set(buckets, bucket, counts);
}
