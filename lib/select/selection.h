/* Which samples a question is about. The patterns of one selector are alternatives, and different
 * selectors must all hold. A selection borrows all that it points to. */
#pragma once

#include "lib/base/times.h"

/* How text shows, and a pattern names, what is not known. */
#define UNKNOWN_NAME "[unknown]"

typedef enum {
    SELECT_HOST,
    SELECT_EVENT,
    SELECT_IMAGE,
    SELECT_IMAGE_ID,
    SELECT_EXCLUDE_IMAGE,
    SELECT_APP,
    SELECT_COMMAND,
    SELECT_UNDER,
    SELECT_USER,
    SELECT_PID,
    SELECT_TID,
    SELECT_CGROUP,
    SELECT_UNIT,
    SELECT_CONTAINER,
    SELECT_POD,
    SELECT_JOB,
    SELECT_RANK,
    SELECT_STATE,
    SELECT_CPU,
    SELECT_FUNCTION,
    SELECT_SYMBOL,
    N_SELECTORS,
} Selector;

typedef enum {
    SAMPLES_OF_CPUS,
    SAMPLES_OF_WAITS,
    SAMPLES_BESIDE_WAITS, /* those of CPUs, but only in the slices whose waits were sampled */
    SAMPLES_BESIDE_EXACT_COUNTS, /* likewise, in the slices that have exact counts */
} SampleKind;

/* Thinned history has small layers of exact totals, whose tasks are owners (see part.h). They have
 * no offsets, processes, ancestors, jobs, CPUs, exact counts or totals of programs. */
typedef enum {
    TOTALS_NONE, /* read the kept samples */
    TOTALS_BY_MINUTE,
    TOTALS_BY_HOUR, /* of UTC; but by the minute where the range cuts a part, or sources may overlap
                     */
} Totals;

typedef struct {
    const char *const *stores; /* NULL-terminated, as are the patterns */
    SampleKind samples;
    TimeRange range;
    const char *saved; /* the saved range to read in place of the history; or NULL */
    bool by_minute;    /* of folded days, read the layer that has minutes and no offsets */
    Totals totals;
    bool ignores_images;    /* totals by the hour may then have one label for all */
    bool ignores_processes; /* tasks are read as KINDS_OF_TASKS, unless some are selected by number
                             */
    /* With `totals` or `overview`: after thinned history, an epoch that lies wholly in the range is
     * read as if it were thinned too, if it has a digest. */
    bool takes_digests;
    bool prefers_digests; /* likewise, whatever came before and whichever layer is read */
    bool overview; /* of thinned history, read the layer that has a few samples of each minute */
    const struct SubsetWeight *subset;        /* a query reads only that; see subset.h. Or NULL. */
    const char *const *patterns[N_SELECTORS]; /* NULL for a selector that is not used */
} Selection;

/* Whether it chooses images or symbols. A view then shows those, and not runtimes' functions. */
static inline bool selection_is_of_machine_code(const Selection *selection) {
    return selection->patterns[SELECT_IMAGE] || selection->patterns[SELECT_IMAGE_ID] ||
           selection->patterns[SELECT_SYMBOL];
}
