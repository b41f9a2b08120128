#include "lib/format/lasting.h"

#define BATCH_GROUPS 128

/* In each slice, a lasting wait has all the looks and all their time. */
static void visit_slices(const LastingVisit *visit, const CountGroup *group, Count count) {
    const Manifest *manifest = visit->manifest;
    uint32_t further = MIN((uint32_t)group->cpu, LASTING_MOST_SLICES);
    uint32_t end = group->slice + MIN(further + 1, manifest->slices->len - group->slice);
    CountGroup groups[BATCH_GROUPS];
    Count counts[BATCH_GROUPS];
    size_t n = 0;
    for (uint32_t i = group->slice; i < end; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        const Meter *meter = slice->n_meters ? manifest_meter(manifest, slice, 0) : &(Meter){0};
        count.samples = lasting_samples(slice, meter);
        count.excess = meter->enabled_ns - count.samples * meter_weight(meter);
        counts[n] = count;
        groups[n] = (CountGroup){i, group->task, 0, CPU_ANY, 1, &counts[n]};
        n += count.samples > 0;
        if (n == BATCH_GROUPS || (n > 0 && i + 1 == end)) {
            visit->visit(groups, n, visit->data);
            n = 0;
        }
    }
}

void lasting_visit_each_slice(CountGroup *groups, size_t n_groups, void *data) {
    const LastingVisit *visit = data;
    size_t first = 0; /* of the ordinary groups that have not been passed on */
    for (size_t i = 0; i <= n_groups; i++) {
        if (i < n_groups && groups[i].cpu == CPU_ANY)
            continue;
        if (i > first)
            visit->visit(groups + first, i - first, visit->data);
        first = i + 1;
        if (i < n_groups)
            visit_slices(visit, &groups[i], groups[i].counts[0]);
    }
}

/* No thread has this id. Its ends are those of all. */
#define ALL_THREADS 0

struct LastingEnds {
    GHashTable *slices; /* by tid, a GArray of those in which a wait of it no longer goes on */
};

LastingEnds *lasting_ends_new(void) {
    LastingEnds *ends = g_new(LastingEnds, 1);
    ends->slices = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return ends;
}

void lasting_ends_free(LastingEnds *ends) {
    if (ends)
        g_hash_table_unref(ends->slices);
    g_free(ends);
}

static void add_end(LastingEnds *ends, int32_t tid, uint32_t slice) {
    GArray *slices = g_hash_table_lookup(ends->slices, GINT_TO_POINTER(tid));
    if (!slices) {
        slices = g_array_new(FALSE, FALSE, sizeof(uint32_t));
        g_hash_table_insert(ends->slices, GINT_TO_POINTER(tid), slices);
    }
    g_array_append_val(slices, slice);
}

bool lasting_ends_add(LastingEnds *ends, const Manifest *merged, const Manifest *record) {
    uint32_t next = merged->slices->len;
    const Slice *slice = manifest_slice(record, 0);
    const Slice *last = next ? manifest_slice(merged, next - 1) : NULL;
    const GArray *ended = record->ended_waits;
    if (record->slices->len != 1 || !(slice->flags & SLICE_WAITS) ||
        (last && slice->sequence <= last->sequence))
        return false;
    if (!ended) {
        add_end(ends, ALL_THREADS, next);
        return true;
    }
    if (!last || last->sequence + 1 != slice->sequence ||
        memcmp(last->run, slice->run, sizeof slice->run) != 0)
        return false;
    for (guint i = 0; i < ended->len; i++)
        add_end(ends, g_array_index(ended, int32_t, i), next);
    return true;
}

static uint32_t first_end_after(const LastingEnds *ends, int32_t tid, uint32_t slice) {
    const GArray *slices = g_hash_table_lookup(ends->slices, GINT_TO_POINTER(tid));
    guint n = slices ? slices->len : 0, low = 0;
    for (guint high = n; low < high;) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(slices, uint32_t, middle) > slice)
            high = middle;
        else
            low = middle + 1;
    }
    return low < n ? g_array_index(slices, uint32_t, low) : UINT32_MAX;
}

int32_t lasting_ends_find(const LastingEnds *ends, const Manifest *merged, uint32_t slice,
                          int32_t tid) {
    uint32_t own = first_end_after(ends, tid, slice);
    uint32_t all = first_end_after(ends, ALL_THREADS, slice);
    uint32_t end = MIN(own, all);
    end = MIN(end, merged->slices->len);
    return (int32_t)MIN(end - slice - 1, LASTING_MOST_SLICES);
}
