#include "lib/format/counts.h"

#include "lib/format/section.h"

#define BLOCK_TARGET_SIZE (256 * KIB)

/* Like values lie together, which compresses better, and lets a flat report skip the callers. */
typedef enum {
    COLUMN_GROUPS,
    COLUMN_OFFSETS,
    COLUMN_SAMPLES,
    COLUMN_CALLERS,
    COLUMN_EXCESS,
    COLUMN_KEPT, /* stored as a section */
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
    const GString *kept = encoder->columns[COLUMN_KEPT];
    for (Column c = 0; c < COLUMN_KEPT; c++)
        if (c != COLUMN_EXCESS || encoder->columns[c]->len > 0 || kept->len > 0)
            put_span(raw, encoder->columns[c]->str, encoder->columns[c]->len);
    if (kept->len > 0)
        put_section(raw, SECTION_THINNED, SECTION_REQUIRED, kept->str, kept->len);
    for (Column c = 0; c < N_COLUMNS; c++)
        g_string_truncate(encoder->columns[c], 0);
    if (encoder->bare)
        put_span(out, raw->str, raw->len);
    else
        block_append_with(out, BLOCK_COUNTS, image, raw->str, raw->len, encoder->effort);
    encoder->slice = encoder->task = encoder->caller = 0;
    encoder->n_counts = 0;
}

/* A column that is empty while all its values are 0 gets those zeros with the first other value. */
static uint8_t *optional_begin(CountEncoder *encoder, Column c, size_t n) {
    GString *column = encoder->columns[c];
    if (column->len == 0)
        memset(g_string_set_size(column, encoder->n_counts)->str, 0, encoder->n_counts);
    return varints_begin(column, n);
}

static void put_optional(CountEncoder *encoder, const Count *counts, size_t n, bool callers,
                         bool excess) {
    if (callers || encoder->columns[COLUMN_CALLERS]->len > 0) {
        uint8_t *at = optional_begin(encoder, COLUMN_CALLERS, n);
        for (const Count *count = counts; count < counts + n; count++) {
            at = varint_write(at, zigzag((int64_t)count->caller - encoder->caller));
            encoder->caller = count->caller;
        }
        varints_end(encoder->columns[COLUMN_CALLERS], at);
    }
    if (excess || encoder->columns[COLUMN_EXCESS]->len > 0) {
        uint8_t *at = optional_begin(encoder, COLUMN_EXCESS, n);
        for (const Count *count = counts; count < counts + n; count++)
            at = varint_write(at, zigzag((int64_t)count->excess));
        varints_end(encoder->columns[COLUMN_EXCESS], at);
    }
}

static void put_kept(CountEncoder *encoder, const Count *counts, size_t n) {
    uint8_t *at = optional_begin(encoder, COLUMN_KEPT, n);
    for (const Count *count = counts; count < counts + n; count++)
        at = varint_write(at, count->kept);
    varints_end(encoder->columns[COLUMN_KEPT], at);
}

static void put_group(CountEncoder *encoder, const CountGroup *group, const Count *counts,
                      size_t n) {
    uint8_t *head = varints_begin(encoder->columns[COLUMN_GROUPS], 5);
    head = varint_write(head, zigzag((int64_t)group->slice - encoder->slice));
    head = varint_write(head, zigzag((int64_t)group->task - encoder->task));
    head = varint_write(head, group->meter);
    head = varint_write(head, (uint64_t)group->cpu + 1);
    varints_end(encoder->columns[COLUMN_GROUPS], varint_write(head, n));
    encoder->slice = group->slice;
    encoder->task = group->task;

    uint8_t *offsets = varints_begin(encoder->columns[COLUMN_OFFSETS], n);
    uint8_t *samples = varints_begin(encoder->columns[COLUMN_SAMPLES], n);
    uint64_t offset = 0, callers = 0, excess = 0, kept = 0;
    for (size_t i = 0; i < n; i++) {
        Count count = counts[i];
        offsets = varint_write(offsets, count.offset - offset);
        if (G_LIKELY(count.samples < 0x80))
            *samples++ = (uint8_t)count.samples;
        else
            samples = varint_write(samples, count.samples);
        offset = count.offset;
        callers |= count.caller;
        excess |= count.excess;
        kept |= count.kept;
    }
    varints_end(encoder->columns[COLUMN_OFFSETS], offsets);
    varints_end(encoder->columns[COLUMN_SAMPLES], samples);
    put_optional(encoder, counts, n, callers != 0, excess != 0);
    if (kept || encoder->columns[COLUMN_KEPT]->len > 0)
        put_kept(encoder, counts, n);
    encoder->n_counts += n;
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
