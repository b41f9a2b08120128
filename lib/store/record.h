/* One slice's samples, gathered in any order and encoded as a record of the journal.
 *
 * Fill `manifest` with a host, tasks, images and one slice, then add counts. The writer sets the
 * slice's run and sequence; the totals of meters and images are derived from the counts.
 *
 * Counts that are already in order can be packed instead, which takes a tenth of the memory. */
#pragma once

#include "lib/store/counts.h"
#include "lib/store/stacks.h"

typedef struct {
    uint64_t offset;
    uint64_t samples;
    uint32_t image, task;
    uint32_t caller;
    int16_t cpu; /* or CPU_ANY */
    uint16_t meter;
} RecordCount;

typedef struct {
    Manifest *manifest;
    StackTree *stacks;
    GArray *counts; /* RecordCount; those with equal keys are summed */

    /* Private. */
    GString *packed_counts, *packed_stacks; /* NULL, or in place of `counts` and `stacks` */
} Record;

Record *record_new(void);
void record_free(Record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Record, record_free)

typedef struct RecordPacker RecordPacker;

/* For a record that has all but its counts. Add the groups in the order of their images. Finishing
 * frees the packer, packs the stacks too, and leaves `stacks` empty. */
RecordPacker *record_packer_new(Record *record);
void record_packer_add(RecordPacker *packer, uint32_t image, const CountGroup *group);
void record_packer_finish(RecordPacker *packer);

/* Sorts the counts. May be called again, with the same result. */
GString *record_encode(Record *record);

uint64_t record_samples(const Record *record);
uint64_t record_memory_bytes(const Record *record); /* roughly */
/* Moves the least sampled images' counts to LABEL_OVERFLOW, until at most `most` have any. */
void record_limit_images(Record *record, uint32_t most);
/* The same slice with all its samples counted as lost. */
Record *record_new_lost(const Record *record);
