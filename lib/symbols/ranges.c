#include "lib/symbols/ranges.h"

#include "lib/base/order.h"

static int compare_ranges(const void *left, const void *right) {
    const Range *a = left, *b = right;
    return ORDER(a->start, b->start) ?: ORDER(a->number, b->number);
}

void ranges_sort(GArray *ranges) {
    g_array_sort(ranges, compare_ranges);
    uint64_t reach = 0;
    for (guint i = 0; i < ranges->len; i++) {
        Range *range = &g_array_index(ranges, Range, i);
        range->reach = reach = MAX(reach, range->end);
    }
}

const Range *ranges_find(const GArray *ranges, uint64_t address) {
    size_t low = COUNT_AT_MOST((const Range *)ranges->data, ranges->len, start, address);
    return low ? ranges_find_next(ranges, &g_array_index(ranges, Range, low), address) : NULL;
}

const Range *ranges_find_next(const GArray *ranges, const Range *found, uint64_t address) {
    for (; found > (const Range *)ranges->data && found[-1].reach > address; found--)
        if (found[-1].end > address)
            return found - 1;
    return NULL;
}
