/* Moments as people type them and as outputs give them. All are nanoseconds since 1970, UTC. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define TIME_EARLIEST INT64_MIN
#define TIME_LATEST INT64_MAX

/* [since, until) */
typedef struct {
    int64_t since_ns, until_ns;
} TimeRange;

/* The time from the start of some things to their end. */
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

/* Takes "10m", "2h ago", "now", "yesterday 03:10", "14:05", "2026-12-25 14:05", ISO 8601 and
 * "@SECONDS"; NULL leaves that end open. Where the text fits several moments, as a bare time of
 * day does, it is the latest one past; in `until`, the first one after `since`. Fails with
 * ERROR_USAGE. */
bool time_range_parse(const char *since, const char *until, int64_t now_ns, TimeRange *range,
                      GError **error);

char *time_format_utc(int64_t ns); /* RFC 3339, with milliseconds unless they are zero */
char *time_format_local(int64_t ns, const char *format); /* as g_date_time_format() */
/* "2026-12-25 14:05:00 to 14:15:00 CET". `clock` is the format of a time of day, such as "%T". */
char *time_format_span(int64_t from_ns, int64_t to_ns, const char *clock);

/* The latest multiple of `step_ns` that is not after `ns`. */
int64_t time_floor(int64_t ns, uint64_t step_ns);
