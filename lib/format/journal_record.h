/* One slice's samples, gathered in any order and encoded as a record of the journal.
 *
 * Fill `manifest` with a host, tasks, images and one slice, then add counts. The writer sets the
 * slice's run and sequence; the totals of meters and images are derived from the counts. */
#pragma once

#include "lib/format/counts.h"
#include "lib/format/stack_tree.h"

typedef struct {
    uint64_t offset;
    uint64_t samples;
    uint32_t image, task;
    uint32_t caller;
    int16_t cpu; /* or CPU_ANY */
    uint16_t meter;
} RecordCount;

typedef struct JournalRecord {
    Manifest *manifest;
    StackTree *stacks;
    GArray *counts; /* RecordCount; those with equal keys are summed */
    /* NULL; or each count's excess, as uint64_t, and then the counts are sorted and summed. */
    GArray *excess;
    struct JournalRecord *waits; /* those of the same slice, with an `excess`; or NULL */

    /* Private. */
    GString *packed_counts, *packed_stacks; /* NULL, or in place of `counts` and `stacks` */
} JournalRecord;

JournalRecord *journal_record_new(void);
void journal_record_free(JournalRecord *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JournalRecord, journal_record_free)

/* Makes a complete record take a tenth of the memory. Leaves `counts` and `stacks` empty. */
void journal_record_pack(JournalRecord *record);

/* Sorts and sums the counts. May be called again, with the same result. Leaves out `waits`. */
GString *journal_record_encode(JournalRecord *record);
/* The same, followed by the waits as lasting.h encodes them, which may be NULL. */
GString *journal_record_encode_with(JournalRecord *record, const GString *waits);

/* For each frame of the tree, whether one of these counts has it in its stack. */
bool *record_counts_used_frames(const GArray *counts, const StackTree *stacks);

uint64_t journal_record_samples(const JournalRecord *record);
uint64_t journal_record_memory_bytes(const JournalRecord *record); /* roughly */
/* Moves the least sampled images' counts to LABEL_OVERFLOW, until at most `most` have any. */
void journal_record_limit_images(JournalRecord *record, uint32_t most);
/* The same slice with all its samples counted as lost. */
JournalRecord *journal_record_new_lost(const JournalRecord *record);
