#include "lib/format/wait_record.h"

#include "lib/format/count_order.h"

JournalRecord *wait_record_new(const Manifest *sampled, uint64_t interval_ns, uint64_t looked_ns) {
    JournalRecord *waits = journal_record_new();
    const Slice *slice = manifest_slice(sampled, 0);
    Slice own = {.start_ns = slice->start_ns,
                 .duration_ns = slice->duration_ns,
                 .host = manifest_add_host(waits->manifest, manifest_host(sampled, slice->host)),
                 .flags = SLICE_WAITS | (slice->flags & (SLICE_STACKS | SLICE_COMMAND)),
                 .n_meters = 1};
    Meter meter = {WAIT_EVENT, interval_ns, .enabled_ns = looked_ns, .running_ns = looked_ns};
    manifest_add_slice(waits->manifest, &own, &meter);
    return waits;
}

void wait_counts_make(const RecordCount *key, uint64_t n_waits, RecordCount counts[2]) {
    counts[0] = counts[1] = *key;
    counts[0].cpu = counts[1].cpu = CPU_ANY;
    counts[0].meter = METER_WAIT_NS;
    counts[1].meter = METER_WAIT_LOOKS;
    counts[1].samples = MAX(n_waits, 1);
}

/* How well a frame of the image tells who waited; 0 for not at all. */
static uint8_t rank_of(const ImageEntry *image) {
    if (image->kind != IMAGE_FILE && image->kind != IMAGE_JIT && image->kind != IMAGE_UNVERIFIED)
        return 0;
    return image->paths->len && path_is_system_library(image->paths->pdata[0]) ? 1 : 2;
}

/* For each frame, the innermost of the best rank in its stack; or 0. */
static uint32_t *find_program_frames(const JournalRecord *waits, const uint8_t *ranks) {
    const StackTree *stacks = waits->stacks;
    uint32_t *best = g_new0(uint32_t, (size_t)stack_tree_size(stacks) + 1);
    for (uint32_t i = 1; i <= stack_tree_size(stacks); i++) {
        const Frame *frame = stack_tree_frame(stacks, i);
        uint32_t outer = best[frame->caller];
        uint8_t least = outer ? ranks[stack_tree_frame(stacks, outer)->image] : 1;
        best[i] = !frame_is_function(frame) && ranks[frame->image] >= least ? i : outer;
    }
    return best;
}

static void move_to_program(JournalRecord *waits) {
    if (waits->counts->len == 0)
        return;
    RecordCount *rows = (void *)waits->counts->data, *end = rows + waits->counts->len;
    for (RecordCount *row = rows; row < end; row++)
        if (row->caller)
            row->caller =
                stack_tree_add(waits->stacks, &(Frame){row->offset, row->image, row->caller});
    g_autofree uint8_t *ranks = g_new(uint8_t, waits->manifest->images->len + 1);
    for (uint32_t i = 0; i < waits->manifest->images->len; i++)
        ranks[i] = rank_of(manifest_image(waits->manifest, i));
    g_autofree uint32_t *best = find_program_frames(waits, ranks);
    for (RecordCount *row = rows; row < end; row++) {
        if (!best[row->caller])
            continue;
        const Frame *frame = stack_tree_frame(waits->stacks, best[row->caller]);
        row->image = frame->image;
        row->offset = frame->offset;
    }
}

/* Of one task's waits. */
typedef struct {
    double ns, weighted_length_ns;
} Lengths;

/* It is too late to look tasks up, so changing them does no harm. */
static void set_lengths(Manifest *manifest, const Lengths *lengths, uint64_t interval_ns) {
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        TaskWait *wait = &manifest_task(manifest, i)->wait;
        double looks = lengths[i].weighted_length_ns / MAX(lengths[i].ns, 1) / (double)interval_ns;
        wait->doublings =
            wait->has_run ? g_bit_storage((gulong)MIN(looks * G_SQRT2, 1 << 15)) - 1 : 0;
    }
}

/* Once summed, the numbers of waits of an image and task come first, and then their times in the
 * same order. Samples follow the time, so that views may rank by either. */
void wait_record_finish(JournalRecord *waits) {
    Manifest *manifest = waits->manifest;
    move_to_program(waits);
    record_counts_sum(waits->counts);
    uint64_t period = MAX(manifest_meter(manifest, manifest_slice(manifest, 0), 0)->period, 1);
    g_autofree Lengths *lengths = g_new0(Lengths, manifest->tasks->len + 1);
    RecordCount *rows = (void *)waits->counts->data;
    waits->excess = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    guint n = 0;
    for (guint i = 0; i < waits->counts->len; i++) {
        if (rows[i].meter == METER_WAIT_LOOKS) {
            rows[n++] = rows[i];
            continue;
        }
        RecordCount *row = &rows[waits->excess->len];
        uint64_t ns = rows[i].samples;
        lengths[row->task].ns += (double)ns;
        lengths[row->task].weighted_length_ns += (double)ns * (double)ns / (double)row->samples;
        row->meter = 0;
        row->samples = wait_looks(ns, period);
        g_array_append_vals(waits->excess, &(uint64_t){ns - row->samples * period}, 1);
    }
    g_array_set_size(waits->counts, n);
    set_lengths(manifest, lengths, period);
}
