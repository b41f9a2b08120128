/* Walks the parts of several stores, with one store open and one manifest in memory at a time.
 * A part outside the time range costs only its summary. */
#pragma once

#include "lib/query/selection.h"
#include "lib/store/reader.h"

typedef struct {
    const char *store; /* one of the selection's strings */
    Part *part;
    const Manifest *manifest;
    const bool *wanted; /* for each slice: it starts in the range, and no earlier store had it.
                         * For a bucket: some slice of it does, and no earlier store had any. */
    TimeRange range;    /* the selection's, within any saved range */
    double progress;    /* of the walk, from 0 to 1 */
} HistoryPart;

typedef bool HistoryVisitor(const HistoryPart *part, void *data, GError **error);

typedef struct {
    int64_t from_ns, to_ns; /* from > to if there is nothing */
} Span;
#define SPAN_EMPTY ((Span){TIME_LATEST, TIME_EARLIEST})

static inline bool span_is_empty(Span span) {
    return span.from_ns > span.to_ns;
}

static inline void span_widen(Span *span, Span other) {
    span->from_ns = MIN(span->from_ns, other.from_ns);
    span->to_ns = MAX(span->to_ns, other.to_ns);
}

static inline uint64_t span_ns(Span span) {
    return span_is_empty(span) ? 0 : (uint64_t)span.to_ns - (uint64_t)span.from_ns;
}

Span slice_span(const Slice *slice);

/* Visits each part that has a wanted slice. What is damaged is left out and added to `warnings`,
 * which may be NULL. `whole` is widened to all that the stores hold, whatever the range. */
bool history_walk(const Selection *selection, HistoryVisitor *visit, void *data, Span *whole,
                  GPtrArray *warnings, GError **error);

/* Takes the failure to read a file. Returns true, and adds a warning, if the rest is still worth
 * reading; otherwise passes it on. */
bool history_tolerate(GError *failure, GPtrArray *warnings, GError **error);
