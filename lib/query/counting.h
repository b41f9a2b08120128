/* Adds a part's counts to the sums of its images, once scan.c has marked its slices and meters.
 * Images are counted side by side where all their counts have one origin. Private to lib/query. */
#pragma once

#include "lib/query/origins.h"
#include "lib/query/stages.h"
#include "lib/query/steps.h"
#include "lib/query/wait_threads.h"

#define NO_EVENT UINT32_MAX

typedef struct {
    const Host *host; /* NULL if the slice is not selected */
    int64_t time_ns;
} SliceMark;

typedef struct {
    uint32_t event; /* or NO_EVENT */
    uint64_t weight;
} MeterMark;

#define RECENT_CONTEXT_BITS 14

typedef struct {
    Context context;
    uint32_t number; /* in the run's `contexts`; 0 for none */
} RecentContext;

typedef struct {
    QueryRun *run;
    Selection selection;
    Origins *origins;
    GHashTable *hosts;    /* an interned name -> Host */
    Archive *archive;     /* that of the latest part, or NULL */
    GHashTable *archived; /* a set of ImageSums: those that were counted in it */
    bool has_surveyed, by_offset, by_function, has_shared_cpus, overflowed, has_too_many_events;
    SymbolVerdicts *native_functions; /* of SELECT_FUNCTION, or NULL */
    StepChooser *steps;
    WaitThreads *threads;           /* NULL unless WaitOptions need them */
    GHashTable *throttled;          /* of waits: an interned cgroup -> nanoseconds */
    RecentContext *recent_contexts; /* by their hashes; NULL until functions are read */
    uint64_t samples;               /* that have been summed */
    uint64_t count;                 /* of all events; if this does not overflow, no sum does */

    /* Of the part that is being read. */
    const Manifest *manifest;
    SliceMark *slices;
    MeterMark *meters;
    bool for_rows, for_stacks; /* a folded day has a layer for each */
} Scan;

bool count_images(Scan *scan, PartSelection *selection, GError **error);
