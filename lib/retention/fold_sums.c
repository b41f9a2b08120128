#include "lib/retention/fold_sums.h"

#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/radix_sort.h"

#define FIRST_SLOTS 256
#define SHARDED_ROWS 16384 /* an image is sharded if its first spill has so many */

typedef struct {
    uint64_t offset;
    uint32_t slice, meter, task, caller;
    uint64_t samples, excess;
} Row;
#define KEY_BYTES offsetof(Row, samples)

/* Each of the first tasks is a shard, and later ones share. */
static inline uint32_t shard_of(const Row *row) {
    return row->task < 16 ? row->task : 16 + row->task / 16;
}

typedef enum {
    IMAGE_UNSPILLED,
    IMAGE_WHOLE,
    IMAGE_SHARDED,
} Spilling;

/* A run of one image's blocks in the scratch file. Shards have no key in common. */
typedef struct {
    uint32_t image, shard;
    uint64_t at, end;
} Spill;

struct Sums {
    Manifest *manifest;
    Spool *scratch, *target;
    GArray *spills;
    GArray *spillings; /* Spilling, for each image */
    uint32_t image;    /* that of the rows */
    Row *rows;         /* allocated for half as many as there are slots */
    size_t n_rows;
    /* Open addressing over row numbers from 1: every count of a day comes through here. */
    uint32_t *slots;
    size_t n_slots;
    Pruning *pruning;
    CountEncoder *encoder;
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
        .spills = g_array_new(FALSE, FALSE, sizeof(Spill)),
        .spillings = g_array_new(FALSE, TRUE, sizeof(Spilling)),
        .encoder = count_encoder_new(),
    };
    return sums;
}

void sums_free(Sums *sums) {
    if (!sums)
        return;
    g_array_unref(sums->spills);
    g_array_unref(sums->spillings);
    g_free(sums->rows);
    g_free(sums->slots);
    count_encoder_free(sums->encoder);
    g_clear_error(&sums->failure);
    g_free(sums);
}

static uint64_t caller_of(const void *row) {
    return ((const Row *)row)->caller;
}

static uint64_t offset_of(const void *row) {
    return ((const Row *)row)->offset;
}

static uint64_t meter_slice_of(const void *row) {
    return (uint64_t)((const Row *)row)->meter << 32 | ((const Row *)row)->slice;
}

static uint64_t task_of(const void *row) {
    return ((const Row *)row)->task;
}

/* A task's buckets end up together. They resemble one another, so they compress well. */
static void sort_rows(Sums *sums) {
    radix_sort(sums->rows, sums->n_rows, sizeof(Row), caller_of);
    radix_sort(sums->rows, sums->n_rows, sizeof(Row), offset_of);
    radix_sort(sums->rows, sums->n_rows, sizeof(Row), meter_slice_of);
    radix_sort(sums->rows, sums->n_rows, sizeof(Row), task_of);
}

static bool same_group(const Row *a, const Row *b) {
    return a->slice == b->slice && a->meter == b->meter && a->task == b->task;
}

static void encode_rows(Sums *sums, const Row *row, const Row *end, GString *out) {
    const ImageId *id = &manifest_image(sums->manifest, sums->image)->id;
    g_autofree Count *counts = g_new(Count, (size_t)(end - row));
    while (row < end) {
        CountGroup group = {row->slice, row->task, row->meter, CPU_ANY, 0, counts};
        for (const Row *first = row; row < end && same_group(first, row); row++)
            counts[group.n_counts++] =
                (Count){row->offset, row->samples, row->caller, 0, row->excess};
        if (sums->pruning)
            pruning_gather(sums->pruning, &group);
        count_encoder_add(sums->encoder, id, &group, out);
    }
    count_encoder_flush(sums->encoder, id, out);
}

static bool is_sharded(Sums *sums) {
    g_array_set_size(sums->spillings, sums->manifest->images->len);
    Spilling *spilling = &g_array_index(sums->spillings, Spilling, sums->image);
    *spilling = *spilling ?: sums->n_rows >= SHARDED_ROWS ? IMAGE_SHARDED : IMAGE_WHOLE;
    return *spilling == IMAGE_SHARDED;
}

static void write_rows(Sums *sums) {
    g_clear_pointer(&sums->slots, g_free);
    sort_rows(sums);
    g_autoptr(GString) out = g_string_new(NULL);
    for (size_t first = 0, end = 0; first < sums->n_rows && !sums->failure; first = end) {
        bool sharded = is_sharded(sums);
        Spill spill = {sums->image, sharded ? shard_of(&sums->rows[first]) : 0, sums->target->size,
                       0};
        while (end < sums->n_rows && (!sharded || shard_of(&sums->rows[end]) == spill.shard))
            end++;
        encode_rows(sums, sums->rows + first, sums->rows + end, out);
        spill.end = spill.at + out->len;
        if (sums->target == sums->scratch)
            g_array_append_val(sums->spills, spill);
        else
            manifest_image(sums->manifest, spill.image)->size += out->len;
        spool_write(sums->target, out, &sums->failure);
    }
    g_clear_pointer(&sums->rows, g_free);
    sums->n_rows = sums->n_slots = 0;
}

static inline uint32_t hash_of(const Row *row) {
    uint64_t hash = row->offset * UINT64_C(0x9e3779b97f4a7c15) +
                    meter_slice_of(row) * UINT64_C(0xc2b2ae3d27d4eb4f) +
                    (task_of(row) << 32 | row->caller);
    return (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 32;
}

static inline uint32_t *slot_at(const Sums *sums, size_t hash) {
    return &sums->slots[hash & (sums->n_slots - 1)];
}

static void grow_or_spill(Sums *sums) {
    if (sums->n_slots == (size_t)2 * SUMS_MAX_ROWS)
        write_rows(sums);
    sums->n_slots = CLAMP(sums->n_slots * 4, FIRST_SLOTS, (size_t)2 * SUMS_MAX_ROWS);
    sums->rows = g_renew(Row, sums->rows, sums->n_slots / 2);
    g_free(sums->slots);
    sums->slots = g_new0(uint32_t, sums->n_slots);
    for (uint32_t i = 0; i < sums->n_rows; i++) {
        size_t hash = hash_of(&sums->rows[i]);
        while (*slot_at(sums, hash))
            hash++;
        *slot_at(sums, hash) = i + 1;
    }
}

static inline void add_row(Sums *sums, const Row *row) {
    if (sums->n_rows * 2 == sums->n_slots)
        grow_or_spill(sums);
    size_t hash = hash_of(row);
    for (uint32_t number; (number = *slot_at(sums, hash)); hash++) {
        Row *sum = &sums->rows[number - 1];
        if (memcmp(sum, row, KEY_BYTES) == 0) {
            /* NOLINTNEXTLINE(clang-analyzer-core.*): a slot names only a row that was written */
            sum->samples += row->samples;
            sum->excess += row->excess;
            return;
        }
    }
    sums->rows[sums->n_rows++] = *row;
    *slot_at(sums, hash) = (uint32_t)sums->n_rows;
}

void sums_add(Sums *sums, uint32_t image, const CountGroup *group) {
    if (image != sums->image)
        write_rows(sums);
    sums->image = image;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++)
        add_row(sums, &(Row){count->offset, group->slice, group->meter, group->task, count->caller,
                             count->samples, count->excess});
}

bool sums_spill(Sums *sums, GError **error) {
    write_rows(sums);
    if (!sums->failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&sums->failure));
    return false;
}

static void add_spilled(CountGroup *group, void *data) {
    Sums *sums = data;
    if (sums->pruning)
        pruning_renumber(sums->pruning, group);
    sums_add(sums, sums->image, group);
}

static int compare_spills(const void *left, const void *right) {
    const Spill *a = left, *b = right;
    ORDER_BY(image);
    ORDER_BY(shard);
    ORDER_BY(at);
    return 0;
}

bool sums_write(Sums *sums, Pruning *pruning, Spool *out, GError **error) {
    if (!sums_spill(sums, error))
        return false;
    sums->target = out;
    sums->pruning = pruning;
    const Manifest *manifest = sums->manifest;
    for (uint32_t i = 0; i < manifest->images->len; i++)
        manifest_image(manifest, i)->size = 0;
    CountLimits limits = {manifest_slice(manifest, 0), manifest->slices->len, manifest->tasks->len,
                          pruning ? pruning_count_originals(pruning) : 0};
    g_array_sort(sums->spills, compare_spills);
    for (guint i = 0; i < sums->spills->len && !sums->failure; i++) {
        const Spill *spill = &g_array_index(sums->spills, Spill, i);
        if (i > 0 && (spill->image != spill[-1].image || spill->shard != spill[-1].shard))
            write_rows(sums);
        sums->image = spill->image;
        g_autoptr(GError) problem = NULL;
        if (!counts_read((Extent){sums->scratch->fd, spill->at, spill->end}, &limits,
                         &manifest_image(manifest, spill->image)->id, add_spilled, sums, &problem))
            return FAIL(error, ERROR_FAILED, "the scratch file of a fold %s", problem->message);
    }
    return sums_spill(sums, error);
}
