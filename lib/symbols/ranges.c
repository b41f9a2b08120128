#include "lib/symbols/ranges.h"

static int compare_ranges(const void *left, const void *right) {
    const Range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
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
    guint low = 0, high = ranges->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(ranges, Range, middle).start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? ranges_find_next(ranges, &g_array_index(ranges, Range, low), address) : NULL;
}

const Range *ranges_find_next(const GArray *ranges, const Range *found, uint64_t address) {
    for (; found > (const Range *)ranges->data && found[-1].reach > address; found--)
        if (found[-1].end > address)
            return found - 1;
    return NULL;
}
