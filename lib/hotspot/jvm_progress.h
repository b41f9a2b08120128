/* The JVM's own counters, which prove that it has freed nothing that ran.
 *
 * A sample holds addresses, and what lies there is read later. That is the thing that ran unless it
 * was freed in between. Take one reading of the counters from before the sample, and one from after
 * the read. All counters are 0 when a JVM starts, which serves as the first reading.
 *
 * Methods. A class with a frame on a stack is alive. The JVM counts a class as unloaded before it
 * frees its methods. So if the count has not changed, every method that ran is still in its place.
 *
 * Compiled code, in versions 21 and 25. Only a marking of the whole heap frees it, and spares what
 * has run since that marking began. The epoch changes at each marking's start and end.
 *
 * Compiled code, in versions 11 and 17. Only the sweeper frees it, so nothing is freed while that
 * stands still. Otherwise, code that has run is freed no sooner than the second sweep to start
 * afterwards. The exception is code that a collection has found to refer to dead objects. Version
 * 11 may free that at once, and 17 in the second sweep to reach it, so that one which was under way
 * counts too.
 *
 * The counters of code are found only in a library that has its symbol table. */
#pragma once

#include "lib/hotspot/jvm_layout.h"

typedef struct {
    uint64_t n_unloaded, n_collections, gc_epoch;
    uint64_t n_sweeps, n_swept, is_sweeping;
} JvmProgress;

/* False if the memory has gone. */
bool jvm_progress_read(const Jvm *jvm, JvmProgress *progress);

/* Whether all that ran between the two readings was still in its place at the second. */
bool jvm_kept_methods(const JvmLayout *layout, const JvmProgress *before, const JvmProgress *after);
bool jvm_kept_code(const JvmLayout *layout, const JvmProgress *before, const JvmProgress *after);
