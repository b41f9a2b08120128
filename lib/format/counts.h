/* One image's samples, as blocks of groups. */
#pragma once

#include "lib/format/block.h"
#include "lib/format/manifest.h"

#define CPU_ANY (-1)
#define GROUP_MAX_COUNTS 16384 /* as stored; a longer group is written as several */

typedef struct {
    uint64_t offset;
    uint64_t samples;
    uint32_t caller; /* a frame of the part's stack tree; 0 for none */
    /* In a thinned part, `samples` may be the summed weights of this many that were kept. It is 0
     * if each sample stands only for itself. */
    uint32_t kept;
    /* The count stands for samples x meter_weight() + excess events, modulo 2^64. It is 0 but in a
     * bucket whose slices had different weights. */
    uint64_t excess;
} Count;

/* How many samples were really taken at the count's place, and kept. */
static inline uint64_t count_kept(const Count *count) {
    return count->kept ?: count->samples;
}

/* Adds the amounts of a count of the same place. */
static inline void count_add(Count *sum, const Count *count) {
    uint64_t kept = count_kept(sum) + count_kept(count);
    sum->samples += count->samples;
    sum->excess += count->excess;
    sum->kept = kept < sum->samples ? (uint32_t)MIN(kept, UINT32_MAX) : 0;
}

typedef struct {
    uint32_t slice, task; /* indices into the manifest */
    uint32_t meter;       /* among the slice's meters */
    int32_t cpu;          /* or CPU_ANY */
    size_t n_counts;
    Count *counts; /* by offset; an offset repeats only with another caller */
} CountGroup;

/* The group and its counts are the visitor's to change, and last until it returns. */
typedef void CountVisitor(CountGroup *group, void *data);
/* Likewise for several. Each group's counts follow those of the one before it in memory. */
typedef void CountBatchVisitor(CountGroup *groups, size_t n_groups, void *data);

/* The batch visitor that shows each group to the visitor in `data`, an EachGroup. */
typedef struct {
    CountVisitor *visit;
    void *data;
} EachGroup;
void counts_visit_each(CountGroup *groups, size_t n_groups, void *data);
/* A CountBatchVisitor that does nothing. */
void counts_ignore(CountGroup *groups, size_t n_groups, void *data);

/* The sizes of the tables that counts refer to. */
typedef struct {
    const Slice *slices;
    uint32_t n_slices, n_tasks, n_frames;
    const uint32_t *task_kinds; /* what each stored task is shown as; or NULL */
} CountLimits;

/* Every index is checked before `visit` sees it. On failure, the blocks before the damaged one have
 * been visited. */
bool counts_read(Extent extent, const CountLimits *limits, const ImageId *image,
                 CountVisitor *visit, void *data, GError **error);
bool counts_read_batches(Extent extent, const CountLimits *limits, const ImageId *image,
                         CountBatchVisitor *visit, void *data, GError **error);

/* The same for what a bare encoder wrote. */
bool counts_read_bare(const void *bytes, size_t size, const CountLimits *limits,
                      CountVisitor *visit, void *data);

/* For functions that order `a` and `b` by one field after another. */
#define ORDER_BY(field)       \
    if (a->field != b->field) \
    return a->field < b->field ? -1 : 1

typedef struct CountEncoder CountEncoder;

CountEncoder *count_encoder_new(void);
CountEncoder *count_encoder_new_with(BlockEffort effort);
/* Writes what each block would hold as a span, with no header and no compression. */
CountEncoder *count_encoder_new_bare(void);
void count_encoder_free(CountEncoder *encoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CountEncoder, count_encoder_free)

/* Appends a block to `out` whenever one is full; `flush` ends an image's last block. */
void count_encoder_add(CountEncoder *encoder, const ImageId *image, const CountGroup *group,
                       GString *out);
void count_encoder_flush(CountEncoder *encoder, const ImageId *image, GString *out);
