#include "lib/store/counts.h"

#include "lib/store/bytes.h"

#define BLOCK_TARGET_SIZE (256 * KIB)
#define GROUP_MAX_COUNTS 16384
#define CPU_LIMIT 32768

/* Like values lie together, which compresses better, and lets a flat report skip the callers. */
typedef enum {
    COLUMN_GROUPS,
    COLUMN_OFFSETS,
    COLUMN_SAMPLES,
    COLUMN_CALLERS,
    COLUMN_EXCESS,
    N_COLUMNS,
} Column;

struct CountEncoder {
    GString *columns[N_COLUMNS];
    uint32_t slice, task, caller; /* the last ones written */
    bool has_callers, has_excess;
};

CountEncoder *count_encoder_new(void) {
    CountEncoder *encoder = g_new0(CountEncoder, 1);
    for (Column c = 0; c < N_COLUMNS; c++)
        encoder->columns[c] = g_string_new(NULL);
    return encoder;
}

void count_encoder_free(CountEncoder *encoder) {
    for (Column c = 0; encoder && c < N_COLUMNS; c++)
        g_string_free(encoder->columns[c], TRUE);
    g_free(encoder);
}

static size_t encoder_size(const CountEncoder *encoder) {
    size_t size = 0;
    for (Column c = 0; c < N_COLUMNS; c++)
        size += encoder->columns[c]->len;
    return size;
}

void count_encoder_flush(CountEncoder *encoder, const ImageId *image, GString *out) {
    if (encoder_size(encoder) == 0)
        return;
    if (!encoder->has_callers)
        g_string_truncate(encoder->columns[COLUMN_CALLERS], 0);
    if (!encoder->has_excess)
        g_string_truncate(encoder->columns[COLUMN_EXCESS], 0);
    g_autoptr(GString) raw = g_string_sized_new(encoder_size(encoder) + 32);
    for (Column c = 0; c < N_COLUMNS; c++) {
        if (c != COLUMN_EXCESS || encoder->has_excess)
            put_span(raw, encoder->columns[c]->str, encoder->columns[c]->len);
        g_string_truncate(encoder->columns[c], 0);
    }
    block_append(out, BLOCK_COUNTS, image, raw->str, raw->len);
    encoder->slice = encoder->task = encoder->caller = 0;
    encoder->has_callers = encoder->has_excess = false;
}

static void put_group(CountEncoder *encoder, const CountGroup *group, const Count *counts,
                      size_t n) {
    GString *groups = encoder->columns[COLUMN_GROUPS];
    put_signed(groups, (int64_t)group->slice - encoder->slice);
    put_signed(groups, (int64_t)group->task - encoder->task);
    put_varint(groups, group->meter);
    put_varint(groups, (uint64_t)group->cpu + 1);
    put_varint(groups, n);
    encoder->slice = group->slice;
    encoder->task = group->task;

    uint64_t offset = 0;
    for (const Count *count = counts; count < counts + n; count++) {
        put_varint(encoder->columns[COLUMN_OFFSETS], count->offset - offset);
        put_varint(encoder->columns[COLUMN_SAMPLES], count->samples);
        put_signed(encoder->columns[COLUMN_CALLERS], (int64_t)count->caller - encoder->caller);
        put_signed(encoder->columns[COLUMN_EXCESS], (int64_t)count->excess);
        encoder->has_excess |= count->excess != 0;
        offset = count->offset;
        encoder->caller = count->caller;
        encoder->has_callers |= count->caller != 0;
    }
}

void count_encoder_add(CountEncoder *encoder, const ImageId *image, const CountGroup *group,
                       GString *out) {
    for (size_t done = 0; done < group->n_counts; done += GROUP_MAX_COUNTS) {
        put_group(encoder, group, group->counts + done,
                  MIN(group->n_counts - done, GROUP_MAX_COUNTS));
        if (encoder_size(encoder) >= BLOCK_TARGET_SIZE)
            count_encoder_flush(encoder, image, out);
    }
}

/* The next index, from its difference to the last. */
static uint32_t get_index(Cursor *in, uint32_t last, uint64_t limit) {
    uint64_t index = last + (uint64_t)cursor_signed(in);
    return index < limit ? index : cursor_fail(in);
}

static bool block_visit(const GString *raw, const CountLimits *limits, GArray *counts,
                        CountVisitor *visit, void *data) {
    Cursor in = cursor_over(raw->str, raw->len);
    Cursor groups = cursor_span(&in);
    Cursor offsets = cursor_span(&in);
    Cursor samples = cursor_span(&in);
    Cursor callers = cursor_span(&in);
    bool has_callers = cursor_left(&callers) > 0, has_excess = cursor_left(&in) > 0;
    Cursor excess = has_excess ? cursor_span(&in) : in;

    uint32_t slice = 0, task = 0, caller = 0;
    while (!in.failed && cursor_left(&groups) > 0) {
        CountGroup group;
        group.slice = slice = get_index(&groups, slice, limits->n_slices);
        group.task = task = get_index(&groups, task, limits->n_tasks);
        group.meter = cursor_below(&groups, limits->slices[slice].n_meters);
        group.cpu = (int32_t)cursor_below(&groups, CPU_LIMIT + 1) - 1;
        group.n_counts = cursor_below(&groups, GROUP_MAX_COUNTS + 1);
        group.counts = (void *)g_array_set_size(counts, group.n_counts)->data;

        uint64_t offset = 0;
        for (size_t i = 0; i < group.n_counts; i++) {
            offset += cursor_varint(&offsets);
            if (has_callers)
                caller = get_index(&callers, caller, (uint64_t)limits->n_frames + 1);
            group.counts[i] = (Count){offset, cursor_varint(&samples), caller,
                                      has_excess ? (uint64_t)cursor_signed(&excess) : 0};
        }
        if (groups.failed || offsets.failed || samples.failed || callers.failed || excess.failed)
            return false;
        if (group.n_counts > 0)
            visit(&group, data);
    }
    return !in.failed;
}

bool counts_read(Extent extent, const CountLimits *limits, const ImageId *image,
                 CountVisitor *visit, void *data, GError **error) {
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(Count));
    while (extent.at < extent.end) {
        g_autoptr(GString) raw = block_read(&extent, BLOCK_COUNTS, image, error);
        if (!raw)
            return false;
        if (!block_visit(raw, limits, counts, visit, data))
            return FAIL(error, ERROR_DAMAGED, "has malformed counts");
    }
    return true;
}
