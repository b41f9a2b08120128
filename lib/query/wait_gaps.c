#include "lib/query/wait_gaps.h"

static const char *why_no_waits(const HistoryPart *part, const Slice *slice) {
    if (g_strcmp0(slice->no_waits, NO_WAITS_OFF) == 0)
        return "they were off; set waits = 1 in everprof.conf and run `everprof reload`, or record "
               "without --waits=0";
    if (slice->no_waits || part->archive || part_has_waits(part->part))
        return slice->no_waits;
    return NO_WAITS_OLDER;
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

/* The answer stands even where this cannot be found out. */
void wait_gaps_find(const QueryRun *run) {
    Selection selection = run->query->selection;
    selection.samples = SAMPLES_OF_CPUS;
    selection.by_minute = selection.ignores_processes = true;
    history_walk(&selection, note_part, (void *)run, &SPAN_EMPTY, NULL, NULL);
}
