#include "lib/store/sums.h"

#include <unistd.h>

#include "lib/base/files.h"

typedef struct {
    uint64_t offset, samples, excess;
    uint32_t image, slice, task, meter, caller;
} Row;

/* A run of one image's blocks in the scratch file. */
typedef struct {
    uint32_t image;
    uint64_t at, end;
} Spill;

struct Sums {
    Manifest *manifest;
    Spool *scratch, *target;
    GArray *rows, *spills;
    /* Open addressing over row numbers from 1: every count of a day comes through here. */
    uint32_t *slots;
    size_t n_slots;
    CountEncoder *encoder;
    uint32_t image; /* whose spills are being read */
    GError *failure;
};

bool spool_write(Spool *spool, GString *bytes, GError **error) {
    if (bytes->len > *spool->left_bytes)
        return FAIL(error, ERROR_OVER_QUOTA, "there is no room to fold; raise max-size");
    if (!fd_write_all(spool->fd, bytes->str, bytes->len))
        return FAIL_ERRNO(error, "cannot write a folded day");
    *spool->left_bytes -= bytes->len;
    spool->size += bytes->len;
    g_string_truncate(bytes, 0);
    return true;
}

Sums *sums_new(Manifest *manifest, Spool *scratch) {
    Sums *sums = g_new(Sums, 1);
    *sums = (Sums){
        .manifest = manifest,
        .scratch = scratch,
        .target = scratch,
        .rows = g_array_new(FALSE, FALSE, sizeof(Row)),
        .spills = g_array_new(FALSE, FALSE, sizeof(Spill)),
        .encoder = count_encoder_new(),
    };
    return sums;
}

void sums_free(Sums *sums) {
    if (!sums)
        return;
    g_array_unref(sums->rows);
    g_array_unref(sums->spills);
    g_free(sums->slots);
    count_encoder_free(sums->encoder);
    g_clear_error(&sums->failure);
    g_free(sums);
}

/* A task's buckets lie together, where they resemble one another and compress. */
static int compare_groups(const Row *a, const Row *b) {
    ORDER_BY(image);
    ORDER_BY(task);
    ORDER_BY(meter);
    ORDER_BY(slice);
    return 0;
}

static int compare_rows(const void *left, const void *right) {
    const Row *a = left, *b = right;
    int order = compare_groups(a, b);
    if (order != 0)
        return order;
    ORDER_BY(offset);
    ORDER_BY(caller);
    return 0;
}

/* Encodes the rows of the image at `row`, and returns the first of the next. */
static const Row *encode_image(Sums *sums, const Row *row, const Row *end, GString *out) {
    uint32_t image = row->image;
    const ImageId *id = &manifest_image(sums->manifest, image)->id;
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(Count));
    while (row < end && row->image == image) {
        const Row *first = row;
        g_array_set_size(counts, 0);
        for (; row < end && compare_groups(first, row) == 0; row++)
            g_array_append_vals(counts,
                                &(Count){row->offset, row->samples, row->caller, row->excess}, 1);
        CountGroup group = {first->slice, first->task, first->meter,
                            CPU_ANY,      counts->len, (void *)counts->data};
        count_encoder_add(sums->encoder, id, &group, out);
    }
    count_encoder_flush(sums->encoder, id, out);
    return row;
}

static void write_rows(Sums *sums) {
    if (sums->rows->len == 0)
        return;
    g_clear_pointer(&sums->slots, g_free);
    sums->n_slots = 0;
    g_array_sort(sums->rows, compare_rows);
    g_autoptr(GString) out = g_string_new(NULL);
    const Row *row = (const void *)sums->rows->data, *end = row + sums->rows->len;
    while (row < end && !sums->failure) {
        Spill spill = {row->image, sums->target->size, 0};
        row = encode_image(sums, row, end, out);
        spill.end = spill.at + out->len;
        if (sums->target == sums->scratch)
            g_array_append_val(sums->spills, spill);
        else
            manifest_image(sums->manifest, spill.image)->size += out->len;
        spool_write(sums->target, out, &sums->failure);
    }
    g_array_set_size(sums->rows, 0);
}

static uint32_t *slot_of(const Sums *sums, const Row *key) {
    uint64_t rest = (uint64_t)key->task << 44 ^ (uint64_t)key->image << 32 ^
                    (uint64_t)key->meter << 60 ^ (uint64_t)key->slice << 21 ^ key->caller;
    uint64_t hash = key->offset * UINT64_C(0x9e3779b97f4a7c15) ^ rest;
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    for (size_t i = hash >> 32;; i++) {
        uint32_t *slot = &sums->slots[i & (sums->n_slots - 1)];
        if (*slot == 0 || compare_rows(&g_array_index(sums->rows, Row, *slot - 1), key) == 0)
            return slot;
    }
}

static void add_row(Sums *sums, const Row *row) {
    if (sums->rows->len == SUMS_MAX_ROWS)
        write_rows(sums);
    if ((size_t)sums->rows->len * 2 >= sums->n_slots) {
        sums->n_slots = MAX(sums->n_slots * 4, 1024);
        g_free(sums->slots);
        sums->slots = g_new0(uint32_t, sums->n_slots);
        for (uint32_t i = 0; i < sums->rows->len; i++)
            *slot_of(sums, &g_array_index(sums->rows, Row, i)) = i + 1;
    }
    uint32_t *slot = slot_of(sums, row);
    if (*slot == 0) {
        *slot = g_array_append_vals(sums->rows, row, 1)->len;
        return;
    }
    Row *sum = &g_array_index(sums->rows, Row, *slot - 1);
    sum->samples += row->samples;
    sum->excess += row->excess;
}

void sums_add(Sums *sums, uint32_t image, const CountGroup *group) {
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++)
        add_row(sums, &(Row){count->offset, count->samples, count->excess, image, group->slice,
                             group->task, group->meter, count->caller});
}

bool sums_check(const Sums *sums, GError **error) {
    if (sums->failure)
        g_propagate_error(error, g_error_copy(sums->failure));
    return !sums->failure;
}

static void add_spilled(CountGroup *group, void *data) {
    Sums *sums = data;
    sums_add(sums, sums->image, group);
}

static int compare_spills(const void *left, const void *right) {
    const Spill *a = left, *b = right;
    ORDER_BY(image);
    ORDER_BY(at);
    return 0;
}

static bool read_spills(Sums *sums, GError **error) {
    const Manifest *manifest = sums->manifest;
    CountLimits limits = {manifest_slice(manifest, 0), manifest->slices->len, manifest->tasks->len,
                          manifest->n_frames};
    g_array_sort(sums->spills, compare_spills);
    for (guint i = 0; i < sums->spills->len && !sums->failure; i++) {
        const Spill *spill = &g_array_index(sums->spills, Spill, i);
        if (spill->image != sums->image)
            write_rows(sums);
        sums->image = spill->image;
        g_autoptr(GError) problem = NULL;
        if (!counts_read((Extent){sums->scratch->fd, spill->at, spill->end}, &limits,
                         &manifest_image(manifest, spill->image)->id, add_spilled, sums, &problem))
            return FAIL(error, ERROR_FAILED, "the scratch file of a fold %s", problem->message);
    }
    return true;
}

bool sums_write(Sums *sums, Spool *out, GError **error) {
    if (sums->spills->len > 0)
        write_rows(sums);
    sums->target = out;
    if (!read_spills(sums, error))
        return false;
    write_rows(sums);
    return sums_check(sums, error);
}
