#include "lib/store/slice_ranges.h"

/* Consecutive slices of one run. */
typedef struct {
    uint8_t run[16];
    uint64_t first, last;
} Range;

struct SliceRanges {
    GHashTable *of_part; /* Part * -> GArray of Range, rising; empty if the part is damaged */
};

SliceRanges *slice_ranges_new(void) {
    SliceRanges *ranges = g_new(SliceRanges, 1);
    ranges->of_part = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return ranges;
}

void slice_ranges_free(SliceRanges *ranges) {
    g_hash_table_unref(ranges->of_part);
    g_free(ranges);
}

static const GArray *ranges_of(SliceRanges *ranges, Part *part, GError **error) {
    GArray *found = g_hash_table_lookup(ranges->of_part, part);
    if (found)
        return found;
    g_autoptr(GError) problem = NULL;
    g_autoptr(Manifest) manifest = part_read_manifest_with(part, KINDS_OF_TASKS, &problem);
    if (!manifest && !error_is(problem, ERROR_DAMAGED)) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return NULL;
    }
    found = g_array_new(FALSE, FALSE, sizeof(Range));
    g_hash_table_insert(ranges->of_part, part, found);
    Range *range = NULL;
    for (uint32_t i = 0; manifest && i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        if (!range || range->last + 1 != slice->sequence ||
            memcmp(range->run, slice->run, sizeof range->run) != 0) {
            range = &g_array_index(g_array_set_size(found, found->len + 1), Range, found->len - 1);
            memcpy(range->run, slice->run, sizeof range->run);
            range->first = slice->sequence;
        }
        range->last = slice_last_sequence(slice);
    }
    return found;
}

static Sharing compare_ranges(const GArray *ours, const GArray *theirs) {
    guint n_within = 0;
    bool meet = false;
    for (guint i = 0, j = 0; i < ours->len && j < theirs->len;) {
        const Range *a = &g_array_index(ours, Range, i), *b = &g_array_index(theirs, Range, j);
        if (a->first <= b->last && b->first <= a->last &&
            memcmp(a->run, b->run, sizeof a->run) == 0) {
            meet = true;
            n_within += b->first <= a->first && a->last <= b->last;
        }
        ++*(a->last <= b->last ? &i : &j);
    }
    return n_within == ours->len ? SHARES_ALL : meet ? SHARES_SOME : SHARES_NONE;
}

bool slice_ranges_compare(SliceRanges *ranges, Part *part, Part *other, Sharing *sharing,
                          GError **error) {
    const PartSummary *a = part_summary(part), *b = part_summary(other);
    *sharing = SHARES_NONE;
    if (a->first_sequence > b->last_sequence || b->first_sequence > a->last_sequence)
        return true;
    const GArray *ours = ranges_of(ranges, part, error);
    const GArray *theirs = ours ? ranges_of(ranges, other, error) : NULL;
    if (!theirs || theirs->len == 0)
        return theirs != NULL;
    if (ours->len > 0)
        *sharing = compare_ranges(ours, theirs);
    else if (b->first_sequence <= a->first_sequence && a->last_sequence <= b->last_sequence)
        *sharing = SHARES_ALL;
    return true;
}
