/* Draws a weighted random subset of samples in one pass. Private to lib/retention.
 *
 * The samples of a pool are cut, in the order offered, into as many zones of equal size as it is to
 * keep. Each zone keeps one, chosen in proportion to the events that it stands for, and that one
 * gets the samples and events of the whole zone. So the pool's totals stay exact, the expected
 * events of any place are its true ones, and whatever the order sorts by is estimated best. */
#pragma once

#include "lib/format/counts.h"

/* A count with all that tells its place. */
typedef struct {
    uint64_t offset;
    uint32_t image, slice, meter, task, caller;
    int32_t cpu;      /* or, as stored, how long a wait lasts */
    uint32_t stratum; /* or NO_STRATUM */
    uint32_t input;   /* from 1, while `task` and `caller` are still numbered as in that input */
    uint64_t samples, events;
    uint64_t kept; /* the real samples that stand for those */
} CountRow;

#define NO_STRATUM UINT32_MAX

typedef struct {
    uint64_t offered; /* the sum of `kept` over the rows that are yet to come */
    uint64_t zones;   /* that are yet to begin */

    /* Private. */
    uint64_t zone_left;
    guint zone_row;
} Pool;

typedef struct {
    GArray *rows; /* CountRow: those that are kept */
    uint64_t seed, n_draws;
} Draw;

/* A row of `draw` may be replaced until its pool has been offered all. */
void draw_offer(Draw *draw, Pool *pool, CountRow row);
