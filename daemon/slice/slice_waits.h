/* The waits of an open slice. They share its mapped code and its stacks with the CPU samples, and
 * lie among the same counts, until open_slice_finish() gives them a record of their own. */
#pragma once

#include "daemon/slice/open_slice.h"

/* Notes one look at all threads. `interval_ns` is the usual time between looks, and `weight_ns` the
 * time that this one stands for. A wait that has the weights of all the slice's looks is stored
 * once for as long as it lasts. */
void open_slice_add_look(OpenSlice *slice, uint64_t interval_ns, uint64_t weight_ns);

/* Adds `key->samples` nanoseconds, in which `looks` separate waits were seen; 0 for one that only
 * went on. The key's task has the state in Task.wait, and its `cpu` and `meter` are not used. */
void open_slice_add_wait(OpenSlice *slice, const RecordCount *key, uint64_t looks);

/* Says why the slice has no waits, and what would mend that; or NO_WAITS_OFF. Copies the text. It
 * is not stored if the slice has a look. */
void open_slice_set_no_waits(OpenSlice *slice, const char *why);

/* For open_slice_finish(). Takes the waits out of the slice's counts, and returns them in a record
 * that is not yet named or finished. NULL if the slice has no part of waits. */
JournalRecord *slice_waits_take(OpenSlice *slice);
