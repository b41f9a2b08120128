#include "lib/format/counts.h"

#include "lib/format/bytes.h"

#define BLOCK_TARGET_SIZE (256 * KIB)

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
    size_t n_counts;
    bool bare;
    BlockEffort effort;
};

CountEncoder *count_encoder_new(void) {
    return count_encoder_new_with(EFFORT_USUAL);
}

CountEncoder *count_encoder_new_with(BlockEffort effort) {
    CountEncoder *encoder = g_new0(CountEncoder, 1);
    encoder->effort = effort;
    for (Column c = 0; c < N_COLUMNS; c++)
        encoder->columns[c] = g_string_new(NULL);
    return encoder;
}

CountEncoder *count_encoder_new_bare(void) {
    CountEncoder *encoder = count_encoder_new();
    encoder->bare = true;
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
    g_autoptr(GString) raw = g_string_sized_new(encoder_size(encoder) + 32);
    for (Column c = 0; c < N_COLUMNS; c++) {
        if (c != COLUMN_EXCESS || encoder->columns[c]->len > 0)
            put_span(raw, encoder->columns[c]->str, encoder->columns[c]->len);
        g_string_truncate(encoder->columns[c], 0);
    }
    if (encoder->bare)
        put_span(out, raw->str, raw->len);
    else
        block_append_with(out, BLOCK_COUNTS, image, raw->str, raw->len, encoder->effort);
    encoder->slice = encoder->task = encoder->caller = 0;
    encoder->n_counts = 0;
}

/* A column that is empty while all its values are 0 gets those zeros with the first other value. */
static void put_optional(CountEncoder *encoder, Column c, int64_t value) {
    GString *column = encoder->columns[c];
    if (column->len == 0 && value == 0)
        return;
    if (column->len == 0)
        memset(g_string_set_size(column, encoder->n_counts)->str, 0, encoder->n_counts);
    put_signed(column, value);
}

static void put_group(CountEncoder *encoder, const CountGroup *group, const Count *counts,
                      size_t n) {
    GString *head = encoder->columns[COLUMN_GROUPS];
    put_signed(head, (int64_t)group->slice - encoder->slice);
    put_signed(head, (int64_t)group->task - encoder->task);
    put_varint(head, group->meter);
    put_varint(head, (uint64_t)group->cpu + 1);
    put_varint(head, n);
    encoder->slice = group->slice;
    encoder->task = group->task;

    uint64_t offset = 0;
    for (const Count *count = counts; count < counts + n; count++) {
        put_varint(encoder->columns[COLUMN_OFFSETS], count->offset - offset);
        put_varint(encoder->columns[COLUMN_SAMPLES], count->samples);
        put_optional(encoder, COLUMN_CALLERS, (int64_t)count->caller - encoder->caller);
        put_optional(encoder, COLUMN_EXCESS, (int64_t)count->excess);
        offset = count->offset;
        encoder->caller = count->caller;
        encoder->n_counts++;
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
