#include "daemon/slice/slice_waits.h"

#include "lib/format/count_order.h"

/* A wait is two counts, with these in place of a meter, so that whatever sums or searches the
 * slice's counts serves waits too. */
#define METER_LOOKS (UINT16_MAX - 1)
#define METER_NS UINT16_MAX

void open_slice_add_look(OpenSlice *slice, uint64_t interval_ns, uint64_t weight_ns) {
    slice->waits.interval_ns = interval_ns;
    slice->waits.looked_ns += weight_ns;
}

void open_slice_add_wait(OpenSlice *slice, const RecordCount *key, uint64_t looks) {
    if (key->samples == 0)
        return;
    RecordCount count = *key;
    count.cpu = CPU_ANY;
    count.meter = METER_NS;
    open_slice_count(slice, &count);
    count.meter = METER_LOOKS;
    count.samples = MAX(looks, 1);
    open_slice_count(slice, &count);
}

void open_slice_lose_waits(OpenSlice *slice, uint64_t looks) {
    slice->waits.lost += looks;
}

void open_slice_set_no_waits(OpenSlice *slice, const char *why) {
    slice->waits.why_none = manifest_intern(slice->record->manifest, why);
}

static void move_counts(GArray *from, GArray *to) {
    RecordCount *rows = (void *)from->data;
    guint n = 0;
    for (guint i = 0; i < from->len; i++)
        if (rows[i].meter < METER_LOOKS)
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
    JournalRecord *waits = journal_record_new();
    Slice own = {.start_ns = sampled->start_ns,
                 .duration_ns = sampled->duration_ns,
                 .host = manifest_add_host(waits->manifest, manifest_host(manifest, sampled->host)),
                 .flags = SLICE_WAITS | (sampled->flags & (SLICE_STACKS | SLICE_COMMAND)),
                 .lost = slice->waits.lost,
                 .n_meters = 1};
    Meter meter = {WAIT_EVENT, slice->waits.interval_ns, slice->waits.looked_ns,
                   .running_ns = slice->waits.looked_ns};
    manifest_add_slice(waits->manifest, &own, &meter);
    move_counts(slice->record->counts, waits->counts);
    return waits;
}

/* Once summed, the looks of an image and task come first, and then their times in the same order.
 */
void slice_waits_sum(JournalRecord *waits) {
    record_counts_sum(waits->counts);
    uint64_t period =
        manifest_meter(waits->manifest, manifest_slice(waits->manifest, 0), 0)->period;
    RecordCount *rows = (void *)waits->counts->data;
    waits->excess = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    guint n = 0;
    for (guint i = 0; i < waits->counts->len; i++) {
        if (rows[i].meter == METER_LOOKS) {
            rows[n] = rows[i];
            rows[n++].meter = 0;
        } else {
            uint64_t excess = rows[i].samples - rows[waits->excess->len].samples * period;
            g_array_append_val(waits->excess, excess);
        }
    }
    g_array_set_size(waits->counts, n);
}
