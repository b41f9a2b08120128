/* Reads counts a column at a time. Most groups have two or three, so a loop for each group would
 * end in a wrong guess of the CPU's, and cost more than its counts do. */
#include "lib/format/counts.h"
#include "lib/format/section.h"

#define CPU_LIMIT 32768
#define GROUP_FIELDS 5
#define BATCH_GROUPS 128
#define BATCH_COUNTS 512 /* a batch ends with the group that reaches this */
#define WINDOW_BYTES 64

/* A bit for each of WINDOW_BYTES bytes, set where a varint ends. */
static inline uint64_t find_ends(const uint8_t *window) {
    uint64_t continued = 0;
    for (unsigned i = 0; i < WINDOW_BYTES; i += 8) {
        uint64_t word;
        memcpy(&word, window + i, sizeof word);
        word = GUINT64_FROM_LE(word) & UINT64_C(0x8080808080808080);
        continued = continued >> 8 | (word * UINT64_C(0x0002040810204081) & UINT64_C(0xff) << 56);
    }
    return ~continued;
}

/* Of at most four bytes. Reads four. */
static inline uint32_t short_varint(const uint8_t *at, size_t length) {
    static const uint32_t masks[] = {0, 0x7f, 0x7f7f, 0x7f7f7f, 0x7f7f7f7f};
    uint32_t bits;
    memcpy(&bits, at, sizeof bits);
    bits = GUINT32_FROM_LE(bits) & masks[length];
    bits -= bits >> 1 & 0x3f803f80;
    return (bits & 0xffff) | bits >> 16 << 14;
}

/* As cursor_varint() until there are `most` or the cursor ends, and returns how many. Their ends
 * are found first, so that no value waits for the length of the one before it. */
static size_t read_varints(Cursor *in, uint64_t *restrict values, size_t most) {
    uint64_t *out = values, *end = values + most;
    while (out < end && cursor_left(in) > 0) {
        const uint8_t *restrict window = in->at;
        uint64_t ends = cursor_left(in) >= WINDOW_BYTES + sizeof(uint32_t) ? find_ends(window) : 0;
        size_t start = 0;
        if (ends == UINT64_MAX && end - out >= WINDOW_BYTES) {
            for (; start < WINDOW_BYTES; start++)
                out[start] = window[start];
            out += WINDOW_BYTES;
            ends = 0;
        }
        for (; ends && out < end; ends &= ends - 1) {
            size_t next = (unsigned)__builtin_ctzll(ends) + 1;
            if (next - start > sizeof(uint32_t))
                break;
            *out++ = short_varint(window + start, next - start);
            start = next;
        }
        in->at += start;
        if (start == 0 || (ends && out < end))
            *out++ = cursor_varint(in);
    }
    return (size_t)(out - values);
}

static bool read_column(Cursor *in, uint64_t *values, size_t n) {
    return read_varints(in, values, n) == n && !in->failed;
}

static inline uint64_t unzigzag(uint64_t value) {
    return value >> 1 ^ -(value & 1);
}

typedef struct {
    const CountLimits *limits;
    CountBatchVisitor *visit;
    void *data;
    GArray *counts;

    /* Of one block. */
    Cursor offsets, samples, callers, excess, kept;
    bool has_callers, has_excess;
    uint64_t slice, task, caller; /* the last ones read */
} Decoder;

/* Moves the callers' differences along. False if one is no frame. */
static bool read_callers(Decoder *decoder, Count *counts, size_t n) {
    uint64_t steps[BATCH_COUNTS], caller = decoder->caller, highest = 0;
    if (!read_column(&decoder->callers, steps, n))
        return false;
    for (size_t i = 0; i < n; i++) {
        caller += unzigzag(steps[i]);
        highest = MAX(highest, caller);
        counts[i].caller = (uint32_t)caller;
    }
    decoder->caller = caller;
    return highest <= decoder->limits->n_frames;
}

static bool read_excess(Decoder *decoder, Count *counts, size_t n) {
    uint64_t excess[BATCH_COUNTS];
    if (!read_column(&decoder->excess, excess, n))
        return false;
    for (size_t i = 0; i < n; i++)
        counts[i].excess = unzigzag(excess[i]);
    return true;
}

/* False if a count has kept more samples than it stands for. */
static bool read_kept(Decoder *decoder, Count *counts, size_t n) {
    uint64_t kept[BATCH_COUNTS];
    if (!read_column(&decoder->kept, kept, n))
        return false;
    bool is_sound = true;
    for (size_t i = 0; i < n; i++) {
        counts[i].kept = (uint32_t)kept[i];
        is_sound &= counts[i].kept <= counts[i].samples;
    }
    return is_sound;
}

/* At most BATCH_COUNTS. A count that does not start a group goes on from `offset`, or the last. */
static bool read_counts(Decoder *decoder, Count *counts, size_t n, const bool *starts_group,
                        uint64_t offset) {
    uint64_t steps[BATCH_COUNTS], samples[BATCH_COUNTS];
    if (!read_column(&decoder->offsets, steps, n) || !read_column(&decoder->samples, samples, n))
        return false;
    for (size_t i = 0; i < n; i++) {
        offset = (offset & ((uint64_t)starts_group[i] - 1)) + steps[i];
        counts[i] = (Count){.offset = offset, .samples = samples[i]};
    }
    return (!decoder->has_callers || read_callers(decoder, counts, n)) &&
           (!decoder->has_excess || read_excess(decoder, counts, n)) &&
           (!decoder->kept.at || read_kept(decoder, counts, n));
}

static bool visit_batch(Decoder *decoder, CountGroup *groups, size_t n_groups, size_t n_counts) {
    if (decoder->counts->len < n_counts)
        g_array_set_size(decoder->counts, n_counts);
    Count *counts = (void *)decoder->counts->data;
    bool starts_group[BATCH_COUNTS] = {0};
    for (size_t i = 0, at = 0; i < n_groups; at += groups[i++].n_counts) {
        groups[i].counts = counts + at;
        starts_group[at] = true;
    }
    for (size_t at = 0; at < n_counts; at += BATCH_COUNTS) {
        if (at == BATCH_COUNTS)
            memset(starts_group, 0, sizeof starts_group);
        if (!read_counts(decoder, counts + at, MIN(n_counts - at, BATCH_COUNTS), starts_group,
                         at ? counts[at - 1].offset : 0))
            return false;
    }
    if (n_groups > 0)
        decoder->visit(groups, n_groups, decoder->data);
    return true;
}

/* `fields` has GROUP_FIELDS for each of at most BATCH_GROUPS. */
static bool visit_groups(Decoder *decoder, const uint64_t *fields, const uint64_t *end) {
    const CountLimits *limits = decoder->limits;
    CountGroup groups[BATCH_GROUPS];
    size_t n_groups = 0, n_counts = 0;
    for (; fields < end; fields += GROUP_FIELDS) {
        uint64_t slice = decoder->slice += unzigzag(fields[0]);
        uint64_t task = decoder->task += unzigzag(fields[1]);
        uint64_t meter = fields[2], cpu = fields[3], n = fields[4];
        if (slice >= limits->n_slices || task >= limits->n_tasks ||
            meter >= limits->slices[slice].n_meters || cpu > CPU_LIMIT || n > GROUP_MAX_COUNTS)
            return false;
        task = limits->task_kinds ? limits->task_kinds[task] : task;
        groups[n_groups] = (CountGroup){slice, task, meter, (int32_t)cpu - 1, n, NULL};
        n_groups += n > 0;
        n_counts += n;
        if (n_counts < BATCH_COUNTS)
            continue;
        if (!visit_batch(decoder, groups, n_groups, n_counts))
            return false;
        n_groups = n_counts = 0;
    }
    return visit_batch(decoder, groups, n_groups, n_counts);
}

/* `decoder` is a copy, since differences start from 0 in each block. */
static bool visit_block(Decoder decoder, Cursor in, GError **error) {
    Cursor groups = cursor_span(&in);
    decoder.offsets = cursor_span(&in);
    decoder.samples = cursor_span(&in);
    decoder.callers = cursor_span(&in);
    decoder.has_callers = cursor_left(&decoder.callers) > 0;
    decoder.excess = cursor_left(&in) > 0 ? cursor_span(&in) : in;
    decoder.has_excess = cursor_left(&decoder.excess) > 0;
    Sections sections;
    if (!sections_read(&in, &sections, error))
        return false;
    decoder.kept = sections.of[SECTION_THINNED];
    while (!in.failed && cursor_left(&groups) > 0) {
        uint64_t fields[BATCH_GROUPS * GROUP_FIELDS];
        size_t n = read_varints(&groups, fields, G_N_ELEMENTS(fields));
        if (groups.failed || n % GROUP_FIELDS || !visit_groups(&decoder, fields, fields + n))
            cursor_fail(&in);
    }
    return !in.failed || FAIL(error, ERROR_DAMAGED, "has malformed counts");
}

bool counts_read_batches(Extent extent, const CountLimits *limits, const ImageId *image,
                         CountBatchVisitor *visit, void *data, GError **error) {
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(Count));
    Decoder decoder = {.limits = limits, .visit = visit, .data = data, .counts = counts};
    while (extent.at < extent.end) {
        g_autoptr(GString) raw = block_read(&extent, BLOCK_COUNTS, image, error);
        if (!raw || !visit_block(decoder, cursor_over(raw->str, raw->len), error))
            return false;
    }
    return true;
}

void counts_visit_each(CountGroup *groups, size_t n_groups, void *data) {
    const EachGroup *each = data;
    for (size_t i = 0; i < n_groups; i++)
        each->visit(&groups[i], each->data);
}

void counts_ignore(G_GNUC_UNUSED CountGroup *groups, G_GNUC_UNUSED size_t n_groups,
                   G_GNUC_UNUSED void *data) {
}

bool counts_read(Extent extent, const CountLimits *limits, const ImageId *image,
                 CountVisitor *visit, void *data, GError **error) {
    return counts_read_batches(extent, limits, image, counts_visit_each, &(EachGroup){visit, data},
                               error);
}

bool counts_read_bare(const void *bytes, size_t size, const CountLimits *limits,
                      CountVisitor *visit, void *data) {
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(Count));
    EachGroup each = {visit, data};
    Decoder decoder = {
        .limits = limits, .visit = counts_visit_each, .data = &each, .counts = counts};
    Cursor in = cursor_over(bytes, size);
    while (cursor_left(&in) > 0)
        if (!visit_block(decoder, cursor_span(&in), NULL))
            return false;
    return true;
}
