#include "lib/query/coverage.h"

#include "lib/base/order.h"

void coverage_init(Coverage *coverage) {
    *coverage = (Coverage){.span = SPAN_EMPTY,
                           .step_times = g_hash_table_new(NULL, NULL),
                           .runs = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                         (GDestroyNotify)g_bytes_unref, NULL),
                           .gaps = g_array_new(FALSE, FALSE, sizeof(Gap)),
                           .sampled = g_array_new(FALSE, FALSE, sizeof(Gap))};
}

void coverage_clear(Coverage *coverage) {
    g_array_unref(coverage->gaps);
    g_hash_table_unref(coverage->step_times);
    g_clear_pointer(&coverage->slices, g_array_unref);
    g_hash_table_unref(coverage->runs);
    g_array_unref(coverage->sampled);
}

void coverage_count_samples(Coverage *coverage, const Manifest *manifest, const Slice *slice) {
    coverage->lost += slice->lost;
    coverage->lost_records += slice->lost_records;
    for (uint32_t i = 0; i < slice->n_meters; i++) {
        coverage->samples += manifest_meter(manifest, slice, i)->samples;
        coverage->throttled += manifest_meter(manifest, slice, i)->throttled;
    }
}

static bool extend(Gap *stretch, const Gap *next) {
    if (stretch->host != next->host || next->span.from_ns < stretch->span.from_ns ||
        span_ns((Span){stretch->span.to_ns, next->span.from_ns}) >= SHORTEST_GAP_NS)
        return false;
    span_widen(&stretch->span, next->span);
    return true;
}

void coverage_count_time(Coverage *coverage, const Slice *slice, const char *host) {
    Gap stretch = {host, slice_span(slice)};
    span_widen(&coverage->span, stretch.span);
    coverage->busy_ns += slice->busy_ns;
    coverage->capacity_ns += slice->capacity_ns;
    coverage->unsampled_ns += slice->gap_ns;
    coverage->flags |= slice->flags;
    if (coverage->slices)
        g_array_append_val(coverage->slices, stretch);
    if (slice->flags & SLICE_COMMAND)
        g_hash_table_add(coverage->runs, g_bytes_new(slice->run, sizeof slice->run));
    GArray *sampled = coverage->sampled;
    if (sampled->len == 0 || !extend(&g_array_index(sampled, Gap, sampled->len - 1), &stretch))
        g_array_append_val(sampled, stretch);
}

static int compare_stretches(const void *a, const void *b) {
    const Gap *x = a, *y = b;
    return g_strcmp0(x->host, y->host) ?: ORDER(x->span.from_ns, y->span.from_ns);
}

void coverage_finish(Coverage *coverage) {
    g_array_sort(coverage->sampled, compare_stretches);
    Gap *stretch = NULL;
    for (guint i = 0; i < coverage->sampled->len; i++) {
        Gap *next = &g_array_index(coverage->sampled, Gap, i);
        if (stretch && extend(stretch, next))
            continue;
        if (stretch && stretch->host == next->host) {
            Gap gap = {next->host, {stretch->span.to_ns, next->span.from_ns}};
            g_array_append_val(coverage->gaps, gap);
        }
        stretch = next;
    }
}

static int compare_starts(const void *a, const void *b) {
    return ORDER(((const Gap *)a)->span.from_ns, ((const Gap *)b)->span.from_ns);
}

/* The time in which any host was sampled. */
double coverage_seconds(const Coverage *coverage) {
    g_autoptr(GArray) stretches = g_array_copy(coverage->sampled);
    g_array_sort(stretches, compare_starts);
    uint64_t ns = 0;
    int64_t counted_to_ns = TIME_EARLIEST;
    for (guint i = 0; i < stretches->len; i++) {
        Span span = g_array_index(stretches, Gap, i).span;
        ns += span_ns((Span){MAX(span.from_ns, counted_to_ns), span.to_ns});
        counted_to_ns = MAX(counted_to_ns, span.to_ns);
    }
    return (double)ns / NS_PER_SECOND;
}

/* Hosts are sampled side by side, so time that several have counts once. */
void coverage_measure_steps(Coverage *coverage, uint64_t step_ns) {
    g_autoptr(GArray) slices = g_array_copy(coverage->slices);
    g_array_sort(slices, compare_starts);
    int64_t counted_to_ns = TIME_EARLIEST;
    for (guint i = 0; i < slices->len; i++) {
        Span span = g_array_index(slices, Gap, i).span;
        void *step = GSIZE_TO_POINTER(time_floor(span.from_ns, step_ns));
        uint64_t ns = GPOINTER_TO_SIZE(g_hash_table_lookup(coverage->step_times, step));
        ns += span_ns((Span){ns ? MAX(span.from_ns, counted_to_ns) : span.from_ns, span.to_ns});
        g_hash_table_insert(coverage->step_times, step, GSIZE_TO_POINTER(ns));
        counted_to_ns = ns == span_ns(span) ? span.to_ns : MAX(counted_to_ns, span.to_ns);
    }
}

double coverage_step_seconds(const Coverage *coverage, int64_t start_ns) {
    void *ns = g_hash_table_lookup(coverage->step_times, GSIZE_TO_POINTER(start_ns));
    return (double)GPOINTER_TO_SIZE(ns) / NS_PER_SECOND;
}
