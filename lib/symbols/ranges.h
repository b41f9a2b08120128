/* Address ranges that may nest or overlap, each with a number: a GArray of Range. Append them, call
 * ranges_sort(), then look up in O(log n) plus the ranges inside the enclosing one. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct {
    uint64_t start, end;
    uint64_t reach; /* the highest end so far; set by ranges_sort() */
    guint number;
} Range;

void ranges_sort(GArray *ranges);
/* Of those that hold the address, the one that starts last, then has the highest number. */
const Range *ranges_find(const GArray *ranges, uint64_t address);
/* The next that holds it, in the same order; NULL after the last. */
const Range *ranges_find_next(const GArray *ranges, const Range *found, uint64_t address);
