#include "lib/format/journal_record.h"

#include "lib/format/bytes.h"
#include "lib/format/count_order.h"
#include "lib/format/function_tasks.h"
#include "lib/format/manifest_codec.h"

JournalRecord *journal_record_new(void) {
    JournalRecord *record = g_new(JournalRecord, 1);
    *record = (JournalRecord){
        .manifest = manifest_new(),
        .stacks = stack_tree_new(),
        .counts = g_array_new(FALSE, FALSE, sizeof(RecordCount)),
    };
    return record;
}

static void string_clear(GString **string) {
    if (*string)
        g_string_free(g_steal_pointer(string), TRUE);
}

void journal_record_free(JournalRecord *record) {
    if (!record)
        return;
    manifest_free(record->manifest);
    stack_tree_free(record->stacks);
    g_array_unref(record->counts);
    g_clear_pointer(&record->excess, g_array_unref);
    journal_record_free(record->waits);
    string_clear(&record->packed_counts);
    string_clear(&record->packed_stacks);
    g_free(record);
}

/* `task_samples` is by meter, and then by task. */
static void set_totals(Manifest *manifest, const uint64_t *task_samples) {
    Slice *slice = manifest_slice(manifest, 0);
    g_array_set_size(manifest->programs, slice->n_programs = 0);
    g_hash_table_remove_all(manifest->program_numbers);
    for (uint32_t m = 0; m < slice->n_meters; m++) {
        manifest_meter(manifest, slice, m)->samples = 0;
        for (uint32_t t = 0; t < manifest->tasks->len; t++) {
            ProgramTotal total = {manifest_task(manifest, t)->app, m, *task_samples++};
            manifest_meter(manifest, slice, m)->samples += total.samples;
            if (total.app && total.samples > 0 && !(slice->flags & SLICE_WAITS))
                manifest_add_program(manifest, &total);
        }
    }
}

static void encode_stacks(JournalRecord *record, GString *out) {
    size_t start = out->len;
    stack_tree_encode_with(record->stacks, out, EFFORT_LEAST);
    record->manifest->stacks_size = out->len - start;
    record->manifest->n_frames = stack_tree_size(record->stacks);
}

static void find_function_tasks(JournalRecord *record) {
    const StackTree *stacks = record->stacks;
    if (function_table_size(stack_tree_functions(stacks)) == 0)
        return;
    g_autofree bool *has_function = g_new0(bool, (size_t)stack_tree_size(stacks) + 1);
    for (uint32_t number = 1; number <= stack_tree_size(stacks); number++) {
        const Frame *frame = stack_tree_frame(stacks, number);
        has_function[number] = frame_is_function(frame) || has_function[frame->caller];
    }
    for (guint i = 0; i < record->counts->len; i++) {
        const RecordCount *count = &g_array_index(record->counts, RecordCount, i);
        if (has_function[count->caller])
            function_tasks_add(record->manifest, count->task);
    }
}

static bool same_group(const RecordCount *a, const RecordCount *b) {
    return a->image == b->image && a->task == b->task && a->meter == b->meter && a->cpu == b->cpu;
}

/* Returns a span of bare blocks for each image, and sets the manifest's totals. */
static GString *pack_rows(JournalRecord *record) {
    Manifest *manifest = record->manifest;
    size_t n_tasks = manifest->tasks->len;
    g_autofree uint64_t *task_samples =
        g_new0(uint64_t, manifest_slice(manifest, 0)->n_meters * n_tasks + 1);
    g_autoptr(CountEncoder) encoder = count_encoder_new_bare();
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(Count));
    GString *out = g_string_new(NULL);
    if (!record->excess)
        record_counts_sum(record->counts);
    const RecordCount *rows = (const void *)record->counts->data;
    for (uint32_t image = 0, i = 0, n = record->counts->len; image < manifest->images->len;
         image++) {
        g_autoptr(GString) blocks = g_string_new(NULL);
        manifest_image(manifest, image)->samples = 0;
        for (; i < n && rows[i].image == image; i++) {
            const RecordCount *row = &rows[i];
            manifest_image(manifest, image)->samples += row->samples;
            task_samples[row->meter * n_tasks + row->task] += row->samples;
            Count count = {row->offset, row->samples, row->caller,
                           .excess =
                               record->excess ? g_array_index(record->excess, uint64_t, i) : 0};
            g_array_append_val(counts, count);
            if (i + 1 < n && same_group(row, row + 1))
                continue;
            CountGroup group = {0,        row->task,   row->meter,
                                row->cpu, counts->len, (void *)counts->data};
            count_encoder_add(encoder, NULL, &group, blocks);
            g_array_set_size(counts, 0);
        }
        count_encoder_flush(encoder, NULL, blocks);
        put_span(out, blocks->str, blocks->len);
    }
    set_totals(manifest, task_samples);
    find_function_tasks(record);
    return out;
}

void journal_record_pack(JournalRecord *record) {
    record->packed_counts = pack_rows(record);
    g_array_unref(record->counts);
    record->counts = g_array_new(FALSE, FALSE, sizeof(RecordCount));
    encode_stacks(record, record->packed_stacks = g_string_new(NULL));
    stack_tree_free(record->stacks);
    record->stacks = stack_tree_new();
}

GString *journal_record_encode(JournalRecord *record) {
    return journal_record_encode_with(record, NULL);
}

GString *journal_record_encode_with(JournalRecord *record, const GString *waits) {
    g_autoptr(GString) from_rows = record->packed_counts ? NULL : pack_rows(record);
    const GString *packed = record->packed_counts ?: from_rows;
    Cursor in = cursor_over(packed->str, packed->len);
    GString *body = g_string_new(NULL);
    for (uint32_t i = 0; i < record->manifest->images->len; i++) {
        ImageEntry *image = manifest_image(record->manifest, i);
        image->position = body->len;
        for (Cursor blocks = cursor_span(&in); cursor_left(&blocks) > 0;) {
            Cursor block = cursor_span(&blocks);
            block_append_with(body, BLOCK_COUNTS, &image->id, block.at, cursor_left(&block),
                              EFFORT_LEAST);
        }
        image->size = body->len - image->position;
    }
    if (record->packed_stacks)
        put_bytes(body, record->packed_stacks->str, record->packed_stacks->len);
    else
        encode_stacks(record, body);
    record->manifest->waits_size = waits ? waits->len : 0;
    if (waits)
        put_bytes(body, waits->str, waits->len);

    g_autoptr(GString) head = g_string_new(NULL);
    manifest_encode(record->manifest, head);
    return g_string_prepend_len(body, head->str, (gssize)head->len);
}

bool *record_counts_used_frames(const GArray *counts, const StackTree *stacks) {
    bool *used = g_new0(bool, (size_t)stack_tree_size(stacks) + 1);
    for (guint i = 0; i < counts->len; i++)
        used[g_array_index(counts, RecordCount, i).caller] = true;
    for (uint32_t i = stack_tree_size(stacks); i > 0; i--)
        used[stack_tree_frame(stacks, i)->caller] |= used[i];
    return used;
}

typedef struct {
    GArray *rows;
    uint32_t image;
} Unpacker;

static void unpack_group(CountGroup *group, void *data) {
    const Unpacker *unpacker = data;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        RecordCount row = {count->offset, count->samples,      unpacker->image,       group->task,
                           count->caller, (int16_t)group->cpu, (uint16_t)group->meter};
        g_array_append_val(unpacker->rows, row);
    }
}

static void unpack_counts(JournalRecord *record) {
    g_autoptr(GString) packed = g_steal_pointer(&record->packed_counts);
    const Manifest *manifest = record->manifest;
    CountLimits limits = {manifest_slice(manifest, 0), 1, manifest->tasks->len, manifest->n_frames,
                          NULL};
    Cursor in = packed ? cursor_over(packed->str, packed->len) : cursor_over(NULL, 0);
    for (Unpacker unpacker = {record->counts, 0}; cursor_left(&in) > 0; unpacker.image++) {
        Cursor blocks = cursor_span(&in);
        counts_read_bare(blocks.at, cursor_left(&blocks), &limits, unpack_group, &unpacker);
    }
}

static int compare_falling(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

void journal_record_limit_images(JournalRecord *record, uint32_t most) {
    uint32_t n_images = record->manifest->images->len;
    if (n_images <= most)
        return;
    unpack_counts(record);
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

uint64_t journal_record_samples(const JournalRecord *record) {
    uint64_t samples = 0;
    for (guint i = 0; i < record->counts->len; i++)
        samples += g_array_index(record->counts, RecordCount, i).samples;
    for (guint i = 0; record->packed_counts && i < record->manifest->images->len; i++)
        samples += manifest_image(record->manifest, i)->samples;
    return samples;
}

uint64_t journal_record_memory_bytes(const JournalRecord *record) {
    return 4096 + (record->waits ? journal_record_memory_bytes(record->waits) : 0) +
           (uint64_t)record->counts->len * sizeof(RecordCount) +
           (uint64_t)record->manifest->tasks->len * 256 +
           (uint64_t)stack_tree_size(record->stacks) * 2 * sizeof(Frame) +
           (record->packed_counts ? record->packed_counts->len : 0) +
           (record->packed_stacks ? record->packed_stacks->len : 0);
}

JournalRecord *journal_record_new_lost(const JournalRecord *record) {
    const Manifest *manifest = record->manifest;
    JournalRecord *bare = journal_record_new();
    Slice slice = *manifest_slice(manifest, 0);
    slice.host = manifest_add_host(bare->manifest, manifest_host(manifest, slice.host));
    slice.lost += journal_record_samples(record);
    manifest_add_slice(bare->manifest, &slice, (const Meter *)manifest->meters->data);
    return bare;
}
