/* A slice's exact counts: what each event's counter read on each CPU, whether or not it was
 * sampled.
 *
 * A slice holds them packed, in `Slice.exact`. Few questions need them, so they are copied with the
 * slice as they are, and are unpacked only here. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/exact_count.h"
#include "lib/format/manifest.h"

#define EXACT_CPU_LIMIT 65536

/* No sum passes UINT64_MAX. */
void exact_value_add(ExactValue *sum, const ExactValue *value);

/* Replaces the counts of one of the manifest's slices. `counts` is an array of ExactCount, which
 * this sorts. Those of one event and CPU are summed. */
void exact_counts_set(Manifest *manifest, Slice *slice, GArray *counts);

/* Appends the slice's counts, sorted by event and CPU. Their names last as long as the slice's
 * counts do. Fails with ERROR_DAMAGED and a message that follows the file's name, and then appends
 * none. */
bool exact_counts_get(const Slice *slice, GArray *counts, GError **error);

typedef enum {
    EXACT_BY_CPU,
    EXACT_SUM_OF_CPUS
} ExactDetail;

/* Adds the counts of `slice`, which may be of any manifest, to those of `bucket`, which is one of
 * `buckets`. Totals stay exact. A new bucket that was copied from its first slice has that one's
 * counts already. By CPU a bucket takes about 5 bytes for each event and CPU, and otherwise 12 for
 * each event. Counts that are damaged are left out. */
void exact_counts_merge(Manifest *buckets, Slice *bucket, const Slice *slice, ExactDetail detail);
