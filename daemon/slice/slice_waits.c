#include "daemon/slice/slice_waits.h"

#include "lib/format/wait_record.h"

void open_slice_add_look(OpenSlice *slice, uint64_t interval_ns, uint64_t weight_ns) {
    slice->waits.interval_ns = interval_ns;
    slice->waits.looked_ns += weight_ns;
}

void open_slice_add_wait(OpenSlice *slice, const RecordCount *key, uint64_t looks) {
    if (key->samples == 0)
        return;
    RecordCount counts[2];
    wait_counts_make(key, looks, counts);
    open_slice_count(slice, &counts[0]);
    open_slice_count(slice, &counts[1]);
}

void open_slice_set_no_waits(OpenSlice *slice, const char *why) {
    slice->waits.why_none = manifest_intern(slice->record->manifest, why);
}

static void move_counts(GArray *from, GArray *to) {
    RecordCount *rows = (void *)from->data;
    guint n = 0;
    for (guint i = 0; i < from->len; i++)
        if (rows[i].meter < METER_WAIT_LOOKS)
            rows[n++] = rows[i];
        else if (to)
            g_array_append_val(to, rows[i]);
    g_array_set_size(from, n);
}

JournalRecord *slice_waits_take(OpenSlice *slice) {
    const Manifest *manifest = slice->record->manifest;
    Slice *sampled = manifest->slices->len ? manifest_slice(manifest, 0) : NULL;
    if (sampled && slice->waits.looked_ns == 0)
        sampled->no_waits = slice->waits.why_none;
    if (!sampled || sampled->no_waits || slice->waits.interval_ns == 0) {
        move_counts(slice->record->counts, NULL);
        return NULL;
    }
    JournalRecord *waits =
        wait_record_new(manifest, slice->waits.interval_ns, slice->waits.looked_ns);
    move_counts(slice->record->counts, waits->counts);
    return waits;
}
