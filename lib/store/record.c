#include "lib/store/record.h"

#include "lib/store/bytes.h"
#include "lib/store/count_order.h"
#include "lib/store/manifest_codec.h"

Record *record_new(void) {
    Record *record = g_new(Record, 1);
    *record = (Record){
        .manifest = manifest_new(),
        .stacks = stack_tree_new(),
        .counts = g_array_new(FALSE, FALSE, sizeof(RecordCount)),
    };
    return record;
}

void record_free(Record *record) {
    if (!record)
        return;
    manifest_free(record->manifest);
    stack_tree_free(record->stacks);
    g_array_unref(record->counts);
    g_free(record);
}

static bool same_group(const RecordCount *a, const RecordCount *b) {
    return a->image == b->image && a->task == b->task && a->meter == b->meter && a->cpu == b->cpu;
}

/* Moves the group at `*at` into `counts`, and returns its samples. */
static uint64_t gather_group(const RecordCount **at, const RecordCount *end, GArray *counts) {
    const RecordCount *first = *at, *row = first;
    uint64_t samples = 0;
    g_array_set_size(counts, 0);
    for (; row < end && same_group(first, row); row++) {
        if (row > first && row->offset == row[-1].offset && row->caller == row[-1].caller)
            g_array_index(counts, Count, counts->len - 1).samples += row->samples;
        else
            g_array_append_vals(counts, &(Count){row->offset, row->samples, row->caller, 0}, 1);
        samples += row->samples;
    }
    *at = row;
    return samples;
}

static void encode_counts(Record *record, GString *body) {
    Manifest *manifest = record->manifest;
    const Slice *slice = manifest_slice(manifest, 0);
    for (uint32_t m = 0; m < slice->n_meters; m++)
        manifest_meter(manifest, slice, m)->samples = 0;
    if (record->counts->len == 0)
        return;

    record_counts_sort(record->counts);
    const RecordCount *at = (const void *)record->counts->data, *end = at + record->counts->len;
    g_autoptr(CountEncoder) encoder = count_encoder_new();
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(Count));
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        ImageEntry *image = manifest_image(manifest, i);
        image->samples = 0;
        image->position = body->len;
        while (at < end && at->image == i) {
            CountGroup group = {.task = at->task, .meter = at->meter, .cpu = at->cpu};
            uint64_t samples = gather_group(&at, end, counts);
            group.counts = (void *)counts->data;
            group.n_counts = counts->len;
            count_encoder_add(encoder, &image->id, &group, body);
            image->samples += samples;
            manifest_meter(manifest, slice, group.meter)->samples += samples;
        }
        count_encoder_flush(encoder, &image->id, body);
        image->size = body->len - image->position;
    }
}

static void total_programs(Record *record) {
    Manifest *manifest = record->manifest;
    Slice *slice = manifest_slice(manifest, 0);
    g_array_set_size(manifest->programs, slice->n_programs = 0);
    g_hash_table_remove_all(manifest->program_numbers);
    size_t n_tasks = manifest->tasks->len;
    g_autofree uint64_t *samples = g_new0(uint64_t, slice->n_meters * n_tasks + 1);
    for (guint i = 0; i < record->counts->len; i++) {
        const RecordCount *count = &g_array_index(record->counts, RecordCount, i);
        samples[count->meter * n_tasks + count->task] += count->samples;
    }
    for (uint32_t m = 0; m < slice->n_meters; m++)
        for (uint32_t t = 0; t < n_tasks; t++) {
            ProgramTotal total = {manifest_task(manifest, t)->app, m, samples[m * n_tasks + t]};
            if (total.app && total.samples > 0)
                manifest_add_program(manifest, &total);
        }
}

GString *record_encode(Record *record) {
    total_programs(record);
    g_autoptr(GString) body = g_string_new(NULL);
    encode_counts(record, body);
    size_t counts_size = body->len;
    stack_tree_encode(record->stacks, body);
    record->manifest->stacks_size = body->len - counts_size;
    record->manifest->n_frames = stack_tree_size(record->stacks);

    GString *out = g_string_new(NULL);
    manifest_encode(record->manifest, out);
    put_bytes(out, body->str, body->len);
    return out;
}

static int compare_falling(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

void record_limit_images(Record *record, uint32_t most) {
    uint32_t n_images = record->manifest->images->len;
    if (n_images <= most)
        return;
    g_autofree uint64_t *samples = g_new0(uint64_t, n_images);
    RecordCount *counts = (void *)record->counts->data;
    for (guint i = 0; i < record->counts->len; i++)
        samples[counts[i].image] += counts[i].samples;
    g_autofree uint64_t *ranked = g_memdup2(samples, n_images * sizeof *samples);
    qsort(ranked, n_images, sizeof *ranked, compare_falling);
    if (ranked[most] == 0)
        return;
    uint32_t overflow = manifest_add_label(record->manifest, LABEL_OVERFLOW);
    for (guint i = 0; i < record->counts->len; i++)
        if (samples[counts[i].image] <= ranked[most - 1]) {
            counts[i].image = overflow;
            counts[i].offset = 0;
        }
}

uint64_t record_samples(const Record *record) {
    uint64_t samples = 0;
    for (guint i = 0; i < record->counts->len; i++)
        samples += g_array_index(record->counts, RecordCount, i).samples;
    return samples;
}

Record *record_new_lost(const Record *record) {
    const Manifest *manifest = record->manifest;
    Record *bare = record_new();
    Slice slice = *manifest_slice(manifest, 0);
    slice.host = manifest_add_host(bare->manifest, manifest_host(manifest, slice.host));
    slice.lost += record_samples(record);
    manifest_add_slice(bare->manifest, &slice, (const Meter *)manifest->meters->data);
    return bare;
}
