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
    SELECT_PID,
    SELECT_TID,
    SELECT_CGROUP,
    SELECT_UNIT,
    SELECT_CONTAINER,
    SELECT_JOB,
    SELECT_RANK,
    SELECT_CPU,
    SELECT_FUNCTION,
    SELECT_SYMBOL,
    N_SELECTORS,
} Selector;

typedef struct {
    const char *const *stores; /* NULL-terminated, as are the patterns */
    TimeRange range;
    const char *saved; /* the saved range to read in place of the history; or NULL */
    bool by_minute;    /* of folded days, read the layer that has minutes and no offsets */
    const char *const *patterns[N_SELECTORS]; /* NULL for a selector that is not used */
} Selection;
