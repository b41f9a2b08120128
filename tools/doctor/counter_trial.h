/* Runs a known loop under one event, in this thread and in user mode, which needs the least
 * privilege. The event is first only counted, and then sampled. */
#pragma once

#include "kernel-interface/events/events.h"
#include "tools/doctor/known_loops.h"

#define FIRST_COPY_SHARE 0.75 /* of the turns */

typedef struct {
    const char *name;
    const KnownLoop *loop;
    uint64_t period;
    double per_turn;    /* events; for a clock or cycles, only a guess that sizes the work */
    double least, most; /* of the count, as factors of the turns times that */
    /* Rounds are then short, as a loop that needs memory wants. */
    bool is_rare; /* a loop of additions, which has none, runs too and must get no samples */
} KnownEvent;

typedef struct {
    int refusal;  /* the errno of perf_event_open when counting, or 0; the rest is then 0 */
    bool starved; /* it did not have a counter throughout */
    uint64_t count, turns;
    uint64_t cpu_ns, wall_ns; /* from before each counted stretch to after it */

    int sampling_refusal;
    uint64_t sampled_count; /* of events, while they were sampled */
    uint64_t samples, in_copy[2];
} Trial;

/* Moves this thread to a CPU that has the code, and back. ENODEV if it may run on none. */
Trial trial_run(const KnownEvent *event, const EventCode *code);
