#include "lib/query/wait_gaps.h"

static const char *why_no_waits(const HistoryPart *part, const Slice *slice) {
    if (g_strcmp0(slice->no_waits, NO_WAITS_OFF) == 0)
        return "they were off; set waits = 1 in everprof.conf and run `everprof reload`, or record "
               "without --waits=0";
    if (slice->no_waits || part->archive || part_has_waits(part->part))
        return slice->no_waits;
    return "the everprof that wrote these samples did not sample waits; restart everprofd, or "
           "record again";
}

/* The latest reason is the one that may still need mending. */
static bool note_part(const HistoryPart *part, void *data, G_GNUC_UNUSED GError **error) {
    const QueryRun *run = data;
    Profile *profile = run->profile;
    const Filter *hosts = run->filters[SELECT_HOST];
    for (uint32_t i = 0; !part->is_counted && i < part->manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(part->manifest, i);
        const char *host = manifest_host(part->manifest, slice->host)->name;
        if (!part->wanted[i] || (hosts && !filter_would_keep(hosts, host ?: UNKNOWN_NAME)))
            continue;
        const char *why = why_no_waits(part, slice);
        if (!why && part->archive && span_is_empty(profile->coverage.span))
            why = "an archive has waits only if it is written with `everprof archive --waits`";
        if (!why)
            continue;
        profile->waits.unsampled_ns += slice->duration_ns;
        profile->waits.why_unsampled = profile_intern(profile, why);
    }
    return true;
}

static int compare_starts(const void *a, const void *b) {
    return ORDER(((const Gap *)a)->span.from_ns, ((const Gap *)b)->span.from_ns);
}

/* Hosts are sampled side by side, so time that several have counts once. */
static void measure_steps(Profile *profile) {
    g_autoptr(GArray) slices = g_array_copy(profile->coverage.slices);
    g_array_sort(slices, compare_starts);
    int64_t counted_to_ns = TIME_EARLIEST;
    for (guint i = 0; i < slices->len; i++) {
        Span span = g_array_index(slices, Gap, i).span;
        void *step = GSIZE_TO_POINTER(time_floor(span.from_ns, profile->step_ns));
        uint64_t ns = GPOINTER_TO_SIZE(g_hash_table_lookup(profile->waits.step_times, step));
        ns += span_ns((Span){ns ? MAX(span.from_ns, counted_to_ns) : span.from_ns, span.to_ns});
        g_hash_table_insert(profile->waits.step_times, step, GSIZE_TO_POINTER(ns));
        counted_to_ns = ns == span_ns(span) ? span.to_ns : MAX(counted_to_ns, span.to_ns);
    }
}

/* The answer stands even where this cannot be found out. */
void wait_gaps_find(const QueryRun *run) {
    if (run->profile->step_ns && run->profile->coverage.slices)
        measure_steps(run->profile);
    Selection selection = run->query->selection;
    selection.samples = SAMPLES_OF_CPUS;
    selection.by_minute = true;
    history_walk(&selection, note_part, (void *)run, &SPAN_EMPTY, NULL, NULL);
}
