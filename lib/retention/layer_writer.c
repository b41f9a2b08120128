#include "lib/retention/layer_writer.h"

#include "lib/base/radix_sort.h"
#include "lib/format/function_tasks.h"
#include "lib/format/lasting.h"
#include "lib/format/manifest_codec.h"
#include "lib/format/path_links.h"
#include "lib/retention/stack_copy.h"

typedef struct {
    const LayerSource *source;
    Manifest *manifest;
    uint32_t *tasks;
    uint32_t *images; /* each one's index in the layer, plus 1 */
    StackCopy *stacks;
    GArray *counts;
} Writer;

void encoded_layer_clear(EncodedLayer *layer) {
    if (layer->bytes)
        g_string_free(layer->bytes, TRUE);
    *layer = (EncodedLayer){0};
}

static uint64_t caller_of(const void *row) {
    return ((const CountRow *)row)->caller;
}

static uint64_t offset_of(const void *row) {
    return ((const CountRow *)row)->offset;
}

static uint64_t meter_cpu_of(const void *row) {
    return (uint64_t)((const CountRow *)row)->meter << 32 |
           (uint32_t)(((const CountRow *)row)->cpu + 1);
}

static uint64_t task_slice_of(const void *row) {
    return (uint64_t)((const CountRow *)row)->task << 32 | ((const CountRow *)row)->slice;
}

static uint64_t image_of(const void *row) {
    return ((const CountRow *)row)->image;
}

/* A task's counts resemble one another, so they compress best when they lie together. */
static void sort_rows(GArray *rows) {
    radix_sort(rows->data, rows->len, sizeof(CountRow), caller_of);
    radix_sort(rows->data, rows->len, sizeof(CountRow), offset_of);
    radix_sort(rows->data, rows->len, sizeof(CountRow), meter_cpu_of);
    radix_sort(rows->data, rows->len, sizeof(CountRow), task_slice_of);
    radix_sort(rows->data, rows->len, sizeof(CountRow), image_of);
}

/* Every sample starts as lost, and is moved back when its row is written. */
static void copy_buckets(Manifest *to, const LayerSource *source) {
    const Manifest *from = source->buckets;
    for (uint32_t i = 0; i < from->slices->len; i++) {
        const Slice *bucket = manifest_slice(from, i);
        Slice own = *bucket;
        own.host = manifest_add_host(to, manifest_host(from, own.host));
        if (!source->stacks) {
            own.flags |= SLICE_NO_OFFSETS;
            own.exact = (Packed){0};
        }
        const Meter *meters = own.n_meters ? manifest_meter(from, bucket, 0) : NULL;
        Slice *copy = manifest_slice(to, manifest_add_slice(to, &own, meters));
        for (uint32_t m = 0; m < own.n_meters; m++) {
            copy->lost += manifest_meter(to, copy, m)->samples;
            manifest_meter(to, copy, m)->samples = 0;
        }
        for (uint32_t p = 0; source->stacks && p < bucket->n_programs; p++)
            manifest_add_program(to, manifest_program(from, bucket, p));
    }
}

/* In their order, by which readers tell a thread's latest name. */
static uint32_t *copy_tasks(Manifest *to, const Manifest *from, const GArray *rows) {
    uint32_t *tasks = g_new0(uint32_t, from->tasks->len + 1);
    for (guint i = 0; i < rows->len; i++)
        tasks[g_array_index(rows, CountRow, i).task] = 1;
    for (uint32_t i = 0; i < from->tasks->len; i++)
        tasks[i] = tasks[i] ? manifest_add_task(to, manifest_task(from, i)) : TASK_LEFT_OUT;
    function_tasks_copy(to, from, tasks);
    return tasks;
}

static uint32_t copy_image(uint32_t index, void *data) {
    const Writer *writer = data;
    if (!writer->images[index]) {
        const ImageEntry *image = manifest_image(writer->source->tables, index);
        writer->images[index] = manifest_copy_image(writer->manifest, image) + 1;
        manifest_copy_links(writer->manifest, writer->images[index] - 1, image, writer->tasks);
    }
    return writer->images[index] - 1;
}

static void add_to_totals(const Writer *writer, uint32_t image, uint32_t slice, uint32_t meter,
                          const Count *count) {
    Slice *bucket = manifest_slice(writer->manifest, slice);
    Meter *sum = manifest_meter(writer->manifest, bucket, meter);
    bucket->lost -= count->samples;
    sum->samples += count->samples;
    sum->dropped += count->samples - count_kept(count);
    manifest_image(writer->manifest, image)->samples += count->samples;
}

static bool is_lasting(const CountRow *row) {
    return row->stratum == NO_STRATUM;
}

static Count count_of(const Writer *writer, const CountRow *row) {
    const Manifest *manifest = writer->manifest;
    uint32_t image = writer->images[row->image] - 1;
    Count count = {.offset = row->offset,
                   .samples = 1,
                   .caller = writer->stacks ? stack_copy_add(writer->stacks, row->caller) : 0};
    if (is_lasting(row)) {
        for (uint32_t i = row->slice;
             i <= row->slice + (uint32_t)row->cpu && i < manifest->slices->len; i++) {
            const Slice *bucket = manifest_slice(manifest, i);
            if (bucket->n_meters)
                add_to_totals(writer, image, i, 0,
                              &(Count){.samples = manifest_meter(manifest, bucket, 0)->looks});
        }
        return count;
    }
    const Meter *meter = manifest_meter(manifest, manifest_slice(manifest, row->slice), row->meter);
    count.samples = row->samples;
    count.kept = row->kept < row->samples ? (uint32_t)MIN(row->kept, UINT32_MAX) : 0;
    count.excess = row->events - row->samples * meter_weight(meter);
    add_to_totals(writer, image, row->slice, row->meter, &count);
    return count;
}

/* Makes the group that starts at `*at`, and moves that past it. */
static CountGroup next_group(const Writer *writer, const GArray *rows, guint *at) {
    const CountRow *first = &g_array_index(rows, CountRow, *at);
    GArray *counts = g_array_set_size(writer->counts, 0);
    for (; *at < rows->len; ++*at) {
        const CountRow *row = &g_array_index(rows, CountRow, *at);
        if (row > first && (is_lasting(first) || is_lasting(row) || row->image != first->image ||
                            task_slice_of(row) != task_slice_of(first) ||
                            meter_cpu_of(row) != meter_cpu_of(first)))
            break;
        Count count = count_of(writer, row);
        if (row > first && row->offset == row[-1].offset && row->caller == row[-1].caller)
            count_add(&g_array_index(counts, Count, counts->len - 1), &count);
        else
            g_array_append_val(counts, count);
    }
    return (CountGroup){first->slice, writer->tasks[first->task], first->meter, first->cpu,
                        counts->len,  (void *)counts->data};
}

EncodedLayer layer_encode(const LayerSource *source, GArray *rows) {
    sort_rows(rows);
    g_autoptr(Manifest) manifest = manifest_new();
    copy_buckets(manifest, source);
    g_autofree uint32_t *tasks = copy_tasks(manifest, source->tables, rows);
    g_autofree uint32_t *images = g_new0(uint32_t, source->tables->images->len + 1);
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(Count));
    Writer writer = {source, manifest, tasks, images, NULL, counts};
    g_autoptr(StackTree) stacks = stack_tree_new();
    g_autoptr(StackCopy) copy =
        source->stacks ? stack_copy_new(source->stacks, stacks, copy_image, &writer) : NULL;
    writer.stacks = copy;
    /* Those with counts come first, and in the order of their counts. */
    for (guint i = 0; i < rows->len; i++)
        copy_image(g_array_index(rows, CountRow, i).image, &writer);

    GString *out = g_string_new(NULL);
    g_autoptr(CountEncoder) encoder = count_encoder_new();
    for (guint at = 0; at < rows->len;) {
        uint32_t image = g_array_index(rows, CountRow, at).image;
        const ImageId *id = &manifest_image(source->tables, image)->id;
        size_t start = out->len;
        while (at < rows->len && g_array_index(rows, CountRow, at).image == image) {
            CountGroup group = next_group(&writer, rows, &at);
            count_encoder_add(encoder, id, &group, out);
        }
        count_encoder_flush(encoder, id, out);
        manifest_image(manifest, images[image] - 1)->size = out->len - start;
    }
    size_t stacks_at = out->len;
    stack_tree_encode(stacks, out);
    manifest->n_frames = stack_tree_size(stacks);
    manifest->stacks_size = out->len - stacks_at;
    manifest->is_thinnest = source->is_thinnest;
    EncodedLayer layer = {out, out->len};
    manifest_encode(manifest, out);
    return layer;
}
