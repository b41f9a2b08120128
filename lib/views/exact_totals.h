/* The sums of exact counts over a range, and the ratios between them.
 *
 * Exact counts are of whole CPUs, or of a whole recorded command. So they can be selected and
 * grouped by time, host and CPU, and selected by event, and by nothing else. */
#pragma once

#include "lib/exact/exact_counts.h"
#include "lib/query/query.h"
#include "lib/views/ratios.h"

typedef struct {
    ExactValue value;
    uint64_t duration_ns; /* of the slices that have the event, summed over hosts */
} EventTotal;

/* Of the slices and CPUs in which both events were counted, so that neither has more time. */
typedef struct {
    ExactValue paired[2]; /* the numerator and the denominator */
} RatioTotal;

/* What one count is worth, where the kernel says so. */
typedef struct {
    double factor; /* 0 if it does not */
    const char *unit;
} EventScale;

/* What the query's keys do not name is NULL, 0 and EXACT_ALL_CPUS. */
typedef struct {
    const char *host;
    int64_t time_ns; /* the start of a step */
    int32_t cpu;

    /* Private. */
    GArray *events, *ratios;
} ExactRow;

typedef struct {
    GPtrArray *events;    /* const char *: their names */
    GArray *scales;       /* EventScale, one for each event */
    GArray *ratios;       /* Ratio */
    GPtrArray *rows;      /* ExactRow *, in the order of the keys; none if nothing was selected */
    GPtrArray *hosts;     /* const char *: the names of those that have counts */
    Span span;            /* of the slices that have counts */
    uint64_t duration_ns; /* of those slices, summed over hosts */
    uint64_t step_ns;     /* for KEY_TIME */
    bool is_of_commands, is_of_machines; /* some slices are */
    GPtrArray *warnings, *notices;       /* char * */
    char *why_empty;                     /* with the remedy; NULL if there are rows */

    /* Private. */
    GHashTable *strings;
} ExactTotals;

static inline bool exact_totals_take(Selector selector) {
    return selector == SELECT_HOST || selector == SELECT_EVENT || selector == SELECT_CPU;
}

/* Uses the query's selection, keys, step and progress. Fails with ERROR_USAGE for a selector or key
 * that exact counts cannot honour. */
ExactTotals *exact_totals_new(const Query *query, GError **error);
void exact_totals_free(ExactTotals *totals);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ExactTotals, exact_totals_free)

/* "machine", "command" or "mixed"; NULL if there are no rows. */
const char *exact_totals_scope(const ExactTotals *totals);

static inline const EventScale *exact_totals_scale(const ExactTotals *totals, uint32_t event) {
    return &g_array_index(totals->scales, EventScale, event);
}

/* NULL if the row has nothing of the event. */
const EventTotal *exact_row_event(const ExactRow *row, uint32_t event);
/* The share of the time that it was enabled in which it had a counter. */
double exact_running_percent(const ExactValue *value);

typedef struct {
    double value;
    /* Of the time that either event was enabled: how long the one that ran less ran beside the
     * other. */
    double running_percent;
} ExactRatio;

/* False if the row never counted both, or the denominator is 0. */
bool exact_row_ratio(const ExactTotals *totals, const ExactRow *row, uint32_t ratio,
                     ExactRatio *result);
