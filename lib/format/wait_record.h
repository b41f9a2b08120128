/* One slice's waits, as they are gathered for JournalRecord.waits.
 *
 * Every wait ends in the kernel, so that place tells little. A stored wait is instead counted at
 * the innermost call that the program itself made, outside the kernel and the C and C++ libraries.
 * Its `caller` is then its whole stack, with the innermost frame in it. */
#pragma once

#include "lib/format/journal_record.h"

/* Until the record is finished, a wait is two counts that have these in place of a meter. So
 * whatever sums, searches or renumbers counts serves waits too. */
#define METER_WAIT_LOOKS (UINT16_MAX - 1) /* how many separate waits were seen */
#define METER_WAIT_NS UINT16_MAX

/* For the slice of `sampled`, whose looks stand for `looked_ns` in all. */
JournalRecord *wait_record_new(const Manifest *sampled, uint64_t interval_ns, uint64_t looked_ns);
/* Gives the two counts for `key->samples` nanoseconds. The key has the innermost frame. */
void wait_counts_make(const RecordCount *key, uint64_t n_waits, RecordCount counts[2]);
/* Call it once, when the record has its counts with their final images, tasks and frames. */
void wait_record_finish(JournalRecord *waits);
