/* Finds out which method is at each address that a HotSpot JVM was sampled at.
 *
 * A JVM's perf map shows one moment only, and the code cache is reused, so the map cannot tell what
 * ran earlier. A worker therefore reads the code's header soon after its first sample, and again
 * after later ones. A method names the samples up to the last time that it was seen. */
#pragma once

#include "daemon/naming/jit_table.h"
#include "daemon/workers/jobs.h"

typedef struct Jvm Jvm;

/* Borrows the table. */
Jvm *jvm_new(JitTable *table);
void jvm_free(Jvm *jvm);

void jvm_note_sample(Jvm *jvm, uint64_t address);

/* Moves into a JIT_HOTSPOT job the noted addresses whose code was last seen before `stale_ns`, or
 * never. Returns whether there are any. */
bool jvm_fill_job(Jvm *jvm, Job *job, uint64_t stale_ns);
/* Takes that job's bytes: the number of collections as a uint32_t, and then entries. It was
 * submitted at `asked_ns`. */
void jvm_take_entries(Jvm *jvm, GBytes *bytes, uint64_t asked_ns);
/* Takes those of a perf map that was written then. */
void jvm_take_map(Jvm *jvm, GBytes *entries, uint64_t written_ns);
