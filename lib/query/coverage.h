/* What the slices of a time range say about themselves: when sampling ran, how busy the CPUs were,
 * and what is missing. */
#pragma once

#include "lib/select/history.h"

/* A time when one host was not sampled, between two when it was. */
typedef struct {
    const char *host;
    Span span;
} Gap;

typedef struct {
    /* Of the whole range, whatever the selectors. */
    uint64_t samples, lost, throttled, lost_records;

    /* Of the selected hosts. */
    Span span;
    uint64_t busy_ns, capacity_ns, unsampled_ns; /* CPU time, summed over CPUs */
    uint32_t flags;                              /* the SliceFlags that any slice has */
    GArray *gaps;                                /* Gap; complete after coverage_finish() */
    GArray *slices;   /* Gap, here the time of each slice; NULL unless the query lists them */
    GHashTable *runs; /* of `everprof record -- COMMAND`: a set of GBytes */

    /* Private. */
    GArray *sampled;
    GHashTable *step_times; /* from a step's start to its nanoseconds */
} Coverage;

void coverage_init(Coverage *coverage);
void coverage_clear(Coverage *coverage);
void coverage_count_samples(Coverage *coverage, const Manifest *manifest, const Slice *slice);
/* `host` must outlive the coverage, and equal hosts must be equal pointers. */
void coverage_count_time(Coverage *coverage, const Slice *slice, const char *host);
void coverage_finish(Coverage *coverage);
/* How long the range was sampled for. */
double coverage_seconds(const Coverage *coverage);
/* The same for one step of time, once the steps have been measured. That needs `slices`. */
double coverage_step_seconds(const Coverage *coverage, int64_t start_ns);
void coverage_measure_steps(Coverage *coverage, uint64_t step_ns);
