/* Lasting waits. Most threads of a server wait in one place for hours, so a wait that fills its
 * whole slice is stored once, however many slices it goes on for.
 *
 * Waits have no CPU, so a group's `cpu` says for how many further slices the group lasts, and is
 * CPU_ANY for an ordinary group. A record of the journal cannot know that yet. There the number is
 * 0, and the wait goes on through the later records until one lists its thread among the ended.
 * Sealing counts the slices, and part_read_batches() shows a lasting wait in each of them. A
 * thinned part has them too, by the bucket. Archives have ordinary groups only. */
#pragma once

#include "lib/format/journal_record.h"

/* A record that carries nothing over comes at least this often. */
#define LASTING_MOST_SLICES 4096

/* Those of one lasting wait in a slice, whose meter that is. */
static inline uint64_t lasting_samples(const Slice *slice, const Meter *meter) {
    return slice->flags & SLICE_THINNED ? meter->looks
                                        : wait_looks(meter->enabled_ns, meter->period);
}

/* Remembers the waits that go on after the last record that was written. */
typedef struct LastingWaits LastingWaits;

void lasting_waits_free(LastingWaits *lasting);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LastingWaits, lasting_waits_free)

/* Encodes one slice's waits, leaving out those that go on from `before`. That may be NULL, and
 * counts only if it is of the previous slice. `*after` is for the next slice, once this one has
 * been written. The rows of `waits` are not packed. */
GString *lasting_waits_encode(const JournalRecord *waits, const LastingWaits *before,
                              LastingWaits **after);

/* A CountBatchVisitor whose data is a LastingVisit. It passes ordinary groups on, and shows each
 * lasting one in each of its slices that had a look. */
typedef struct {
    const Manifest *manifest;
    CountBatchVisitor *visit;
    void *data;
} LastingVisit;
void lasting_visit_each_slice(CountGroup *groups, size_t n_groups, void *data);

/* Finds how long each lasting wait goes on, while records are merged into one part. */
typedef struct LastingEnds LastingEnds;

LastingEnds *lasting_ends_new(void);
void lasting_ends_free(LastingEnds *ends);
/* Takes the record whose slice would become the next of `merged`. False if the record must be left
 * out, since the one that it goes on from is missing. */
bool lasting_ends_add(LastingEnds *ends, const Manifest *merged, const Manifest *record);
/* For how many further slices a thread's wait lasts that starts in that slice of `merged`. */
int32_t lasting_ends_find(const LastingEnds *ends, const Manifest *merged, uint32_t slice,
                          int32_t tid);
