/* The times in which a host was not sampled. Each host has one finding, for its longest. */
#include "lib/findings/inquiry.h"

#define LEAST_GAP_NS (2 * NS_PER_SECOND)
/* Hosts' archives are not all written at one moment, and the latest slice is not yet on disk. */
#define LEAST_END_GAP_NS (5 * NS_PER_MINUTE)

static void add_gap(Finding *finding, Span gap, uint64_t least_ns) {
    if (span_ns(gap) < least_ns)
        return;
    finding->n_times++;
    if (span_ns(gap) > span_ns(finding->span))
        finding->span = gap;
}

void inquiry_find_gaps(Inquiry *inquiry) {
    const Coverage *coverage = &inquiry->summary->profile->coverage;
    TimeRange range = inquiry->query->selection.range;
    /* Nothing is missing from before the stores began, or after they end. */
    Span expected = {MAX(range.since_ns, inquiry->stored.from_ns),
                     MIN(range.until_ns, inquiry->stored.to_ns)};
    const GPtrArray *hosts = inquiry->activity->hosts;
    if (inquiry->query->selection.saved || inquiry->query->selection.patterns[SELECT_HOST])
        expected = coverage->span;
    for (guint h = 0; h < hosts->len; h++) {
        const HostActivity *host = hosts->pdata[h];
        Finding finding = {FINDING_GAP, SPAN_EMPTY, .host = host->name};
        for (guint i = 0; i < coverage->gaps->len; i++) {
            const Gap *gap = &g_array_index(coverage->gaps, Gap, i);
            if (g_strcmp0(gap->host, host->name) == 0)
                add_gap(&finding, gap->span, LEAST_GAP_NS);
        }
        Span own = SPAN_EMPTY;
        for (guint i = 0; i < coverage->slices->len; i++) {
            const Gap *slice = &g_array_index(coverage->slices, Gap, i);
            if (g_strcmp0(slice->host, host->name) == 0)
                span_widen(&own, slice->span);
        }
        uint64_t least_ns = MAX(LEAST_END_GAP_NS, inquiry->activity->step_ns);
        if (span_is_empty(own))
            own = (Span){expected.from_ns, expected.from_ns};
        /* A host that joins a fleet has missed nothing. */
        if (hosts->len == 1 || host->sampled.from_ns < own.from_ns)
            add_gap(&finding, (Span){expected.from_ns, own.from_ns}, least_ns);
        add_gap(&finding, (Span){own.to_ns, expected.to_ns}, least_ns);
        if (finding.n_times > 0)
            g_array_append_vals(inquiry->candidates, &(Candidate){.finding = finding}, 1);
    }
}
