#include "lib/retention/fold_sums.h"

#include <unistd.h>

#include "lib/base/files.h"

#define FIRST_SLOTS 256
#define BATCH_ROWS 32
#define DIGIT_BITS 8
#define DIGITS (1U << DIGIT_BITS)
#define SHARDED_ROWS 16384 /* an image is sharded if its first spill has so many */

/* The key, least significant word first. A task's buckets lie together, where they resemble one
 * another and compress. */
enum {
    WORD_OFFSET,
    WORD_SLICE_METER,
    WORD_TASK_CALLER,
    N_WORDS,
};

typedef struct {
    uint64_t key[N_WORDS];
    uint64_t samples, excess;
} Row;

static inline uint32_t task_of(const Row *row) {
    return row->key[WORD_TASK_CALLER] >> 32;
}

/* Each of the first tasks is a shard, and later ones share. */
static inline uint32_t shard_of(const Row *row) {
    uint32_t task = task_of(row);
    return task < 16 ? task : 16 + task / 16;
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
    Row *rows;         /* has room for half as many as there are slots */
    size_t n_rows;
    /* Open addressing over row numbers from 1: every count of a day comes through here. */
    uint32_t *slots;
    size_t n_slots;
    Row batch[BATCH_ROWS]; /* not yet in the table */
    size_t n_batched;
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

static void sort_by_digit(const Row *from, Row *to, size_t n, unsigned word, unsigned shift) {
    uint32_t next[DIGITS + 1] = {0};
    for (size_t i = 0; i < n; i++)
        next[(from[i].key[word] >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < n; i++)
        to[next[(from[i].key[word] >> shift) % DIGITS]++] = from[i];
}

/* A radix sort, which passes over the bits that are the same in every row. The caller is the low
 * half of its word, and comes before all else. */
static void sort_rows(Sums *sums) {
    static const struct {
        unsigned word;
        uint64_t mask;
    } fields[] = {{WORD_TASK_CALLER, UINT32_MAX},
                  {WORD_OFFSET, UINT64_MAX},
                  {WORD_SLICE_METER, UINT64_MAX},
                  {WORD_TASK_CALLER, ~(uint64_t)UINT32_MAX}};
    uint64_t varying[N_WORDS] = {0};
    for (size_t i = 1; i < sums->n_rows; i++)
        for (unsigned word = 0; word < N_WORDS; word++)
            varying[word] |= sums->rows[i].key[word] ^ sums->rows[0].key[word];
    Row *spare = g_new(Row, sums->n_rows);
    for (size_t f = 0; f < G_N_ELEMENTS(fields); f++)
        for (uint64_t bits = varying[fields[f].word] & fields[f].mask; bits;) {
            unsigned shift = (unsigned)__builtin_ctzll(bits);
            bits &= ~((uint64_t)(DIGITS - 1) << shift);
            Row *sorted = spare;
            sort_by_digit(sums->rows, sorted, sums->n_rows, fields[f].word, shift);
            spare = sums->rows;
            sums->rows = sorted;
        }
    g_free(spare);
}

static bool same_group(const Row *a, const Row *b) {
    return a->key[WORD_SLICE_METER] == b->key[WORD_SLICE_METER] && task_of(a) == task_of(b);
}

static void encode_rows(Sums *sums, const Row *row, const Row *end, GString *out) {
    const ImageId *id = &manifest_image(sums->manifest, sums->image)->id;
    g_autofree Count *counts = g_new(Count, (size_t)(end - row));
    while (row < end) {
        CountGroup group = {.slice = (uint32_t)row->key[WORD_SLICE_METER],
                            .task = task_of(row),
                            .meter = row->key[WORD_SLICE_METER] >> 32,
                            .cpu = CPU_ANY,
                            .counts = counts};
        for (const Row *first = row; row < end && same_group(first, row); row++)
            counts[group.n_counts++] = (Count){row->key[WORD_OFFSET], row->samples,
                                               (uint32_t)row->key[WORD_TASK_CALLER], row->excess};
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
    const uint64_t *key = row->key;
    uint64_t hash = key[WORD_OFFSET] * UINT64_C(0x9e3779b97f4a7c15) +
                    key[WORD_SLICE_METER] * UINT64_C(0xc2b2ae3d27d4eb4f) + key[WORD_TASK_CALLER];
    return (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 32;
}

static inline uint32_t *slot_at(const Sums *sums, size_t hash) {
    return &sums->slots[hash & (sums->n_slots - 1)];
}

static void make_room(Sums *sums) {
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

static inline void add_row(Sums *sums, const Row *row, size_t hash) {
    for (uint32_t number; (number = *slot_at(sums, hash)); hash++) {
        Row *sum = &sums->rows[number - 1];
        if (memcmp(sum->key, row->key, sizeof row->key) == 0) {
            sum->samples += row->samples;
            sum->excess += row->excess;
            return;
        }
    }
    sums->rows[sums->n_rows++] = *row;
    *slot_at(sums, hash) = (uint32_t)sums->n_rows;
}

/* In a batch, the waits for memory overlap. */
static void add_batch(Sums *sums) {
    size_t n = sums->n_batched;
    if ((sums->n_rows + n) * 2 > sums->n_slots)
        make_room(sums);
    uint32_t hashes[BATCH_ROWS];
    for (size_t i = 0; i < n; i++) {
        hashes[i] = hash_of(&sums->batch[i]);
        __builtin_prefetch(slot_at(sums, hashes[i]));
    }
    for (size_t i = 0; i < n; i++)
        __builtin_prefetch(&sums->rows[MAX(*slot_at(sums, hashes[i]), 1) - 1]);
    for (size_t i = 0; i < n; i++)
        add_row(sums, &sums->batch[i], hashes[i]);
    sums->n_batched = 0;
}

static void empty_table(Sums *sums) {
    add_batch(sums);
    write_rows(sums);
}

void sums_add(Sums *sums, uint32_t image, const CountGroup *group) {
    if (image != sums->image)
        empty_table(sums);
    sums->image = image;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        sums->batch[sums->n_batched++] =
            (Row){{count->offset, (uint64_t)group->meter << 32 | group->slice,
                   (uint64_t)group->task << 32 | count->caller},
                  count->samples,
                  count->excess};
        if (sums->n_batched == BATCH_ROWS)
            add_batch(sums);
    }
}

bool sums_spill(Sums *sums, GError **error) {
    empty_table(sums);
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
            empty_table(sums);
        sums->image = spill->image;
        g_autoptr(GError) problem = NULL;
        if (!counts_read((Extent){sums->scratch->fd, spill->at, spill->end}, &limits,
                         &manifest_image(manifest, spill->image)->id, add_spilled, sums, &problem))
            return FAIL(error, ERROR_FAILED, "the scratch file of a fold %s", problem->message);
    }
    return sums_spill(sums, error);
}
