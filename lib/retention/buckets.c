#include "lib/retention/buckets.h"

#include "lib/exact/exact_counts.h"
#include "lib/format/lasting.h"

static bool continues(const Slice *bucket, const Slice *slice, uint64_t width_ns) {
    int64_t gap_ns = slice->start_ns - (bucket->start_ns + (int64_t)bucket->duration_ns);
    return memcmp(bucket->run, slice->run, sizeof slice->run) == 0 &&
           slice->sequence == slice_last_sequence(bucket) + 1 && slice->host == bucket->host &&
           slice->flags == bucket->flags && g_strcmp0(slice->no_waits, bucket->no_waits) == 0 &&
           slice->start_ns >= slice_last_start_ns(bucket) &&
           (uint64_t)slice->start_ns / width_ns == (uint64_t)bucket->start_ns / width_ns &&
           ABS(gap_ns) < (int64_t)SHORTEST_GAP_NS;
}

static void extend(Manifest *buckets, Slice *bucket, const Slice *slice) {
    exact_counts_merge(buckets, bucket, slice, EXACT_BY_CPU);
    bucket->more_slices += slice->more_slices + 1;
    bucket->last_start_after_ns = (uint64_t)(slice_last_start_ns(slice) - bucket->start_ns);
    bucket->duration_ns = (uint64_t)(slice->start_ns - bucket->start_ns) + slice->duration_ns;
    bucket->busy_ns += slice->busy_ns;
    bucket->capacity_ns += slice->capacity_ns;
    bucket->gap_ns += slice->gap_ns;
    bucket->lost += slice->lost;
    bucket->lost_records += slice->lost_records;
}

/* The number of its meters, if the bucket has none for the event. */
static uint32_t find_meter(const Manifest *buckets, const Slice *bucket, const char *event) {
    uint32_t m = 0;
    while (m < bucket->n_meters && !g_str_equal(manifest_meter(buckets, bucket, m)->event, event))
        m++;
    return m;
}

/* `bucket` is the last, so its meters are too. */
static void add_meter(Manifest *buckets, Slice *bucket, const Meter *meter, uint64_t looks) {
    uint32_t m = find_meter(buckets, bucket, meter->event);
    if (m == bucket->n_meters) {
        Meter new = {.event = manifest_intern(buckets, meter->event), .period = meter->period};
        g_array_append_val(buckets->meters, new);
        bucket->n_meters++;
    }
    Meter *sum = manifest_meter(buckets, bucket, m);
    if (meter->samples > 0 && sum->period != meter->period)
        sum->period = sum->samples > 0 ? 0 : meter->period;
    sum->enabled_ns += meter->enabled_ns;
    sum->running_ns += meter->running_ns;
    sum->samples += meter->samples;
    sum->looks += looks;
    sum->idle += meter->idle;
    sum->throttled += meter->throttled;
}

static Slice *bucket_for(Manifest *buckets, Slice slice, uint64_t width_ns, bool may_extend) {
    guint n = buckets->slices->len;
    if (n > 0 && may_extend && continues(manifest_slice(buckets, n - 1), &slice, width_ns)) {
        extend(buckets, manifest_slice(buckets, n - 1), &slice);
        return manifest_slice(buckets, n - 1);
    }
    slice.n_meters = 0;
    return manifest_slice(buckets, manifest_add_slice(buckets, &slice, NULL));
}

void buckets_add(Manifest *buckets, const Manifest *from, uint64_t width_ns) {
    for (uint32_t i = 0; i < from->slices->len; i++) {
        Slice slice = *manifest_slice(from, i);
        slice.host = manifest_add_host(buckets, manifest_host(from, slice.host));
        bool is_of_waits = slice.flags & SLICE_WAITS;
        bool may_extend = !is_of_waits || (i > 0 && !slice_is_bucket(&slice));
        slice.flags |= SLICE_THINNED;
        Slice *bucket = bucket_for(buckets, slice, width_ns, may_extend);
        for (uint32_t m = 0; m < slice.n_meters; m++) {
            const Meter *meter = manifest_meter(from, &slice, m);
            add_meter(buckets, bucket, meter,
                      is_of_waits ? lasting_samples(manifest_slice(from, i), meter) : 0);
        }
        for (uint32_t p = 0; p < slice.n_programs; p++) {
            ProgramTotal total = *manifest_program(from, &slice, p);
            total.meter =
                find_meter(buckets, bucket, manifest_meter(from, &slice, total.meter)->event);
            manifest_add_program(buckets, &total);
        }
    }
}

MeterPlace *buckets_place(const Manifest *buckets, const Manifest *from) {
    g_autofree MeterPlace *places = g_new(MeterPlace, from->meters->len + 1);
    uint32_t b = 0;
    for (uint32_t i = 0; i < from->slices->len; i++) {
        const Slice *slice = manifest_slice(from, i);
        while (b < buckets->slices->len &&
               slice_last_sequence(manifest_slice(buckets, b)) < slice->sequence)
            b++;
        if (b == buckets->slices->len)
            return NULL;
        const Slice *bucket = manifest_slice(buckets, b);
        for (uint32_t m = 0; m < slice->n_meters; m++) {
            const Meter *meter = manifest_meter(from, slice, m);
            uint32_t own = find_meter(buckets, bucket, meter->event);
            if (own == bucket->n_meters)
                return NULL;
            places[slice->first_meter + m] = (MeterPlace){b, own};
        }
    }
    return g_steal_pointer(&places);
}
