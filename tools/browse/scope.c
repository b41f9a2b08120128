#include "tools/browse/scope.h"

#include "tools/html/steps.h"

void scope_clear(Scope *scope) {
    reading_clear(&scope->reading);
    g_strfreev(scope->source_dirs);
    g_strfreev(scope->mappings);
}

/* A very short range takes the slice that it starts in. So the scope must not start within a slice
 * that it leaves out. */
static void start_at_slice(Selection *selection) {
    Selection start = *selection;
    if (start.range.since_ns == TIME_EARLIEST ||
        start.range.since_ns > TIME_LATEST - (int64_t)NS_PER_HOUR)
        return;
    start.range.until_ns = MIN(start.range.until_ns, start.range.since_ns + (int64_t)NS_PER_HOUR);
    Span span = html_survey(&start).span;
    if (!span_is_empty(span))
        selection->range.since_ns = MAX(selection->range.since_ns, span.from_ns);
}

bool scope_settle(Scope *scope, GError **error) {
    Span extent;
    if (!reading_choose_stores(&scope->reading, error) ||
        !scope_measure(scope, SAMPLES_OF_CPUS, &extent, error))
        return false;
    start_at_slice(&scope->reading.query.selection);
    return true;
}

bool scope_clamp(const Scope *scope, TimeRange *range, GError **error) {
    TimeRange limits = scope->reading.query.selection.range;
    range->since_ns = MAX(range->since_ns, limits.since_ns);
    range->until_ns = MIN(range->until_ns, limits.until_ns);
    return range->since_ns < range->until_ns ||
           FAIL(error, ERROR_NOT_FOUND,
                "that time is outside the --since and --until that browse was started with");
}

bool scope_measure(const Scope *scope, SampleKind samples, Span *extent, GError **error) {
    Selection selection = scope->reading.query.selection;
    selection.samples = samples;
    return html_measure_extent(&selection, extent, error);
}
