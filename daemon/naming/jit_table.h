/* What is known of one process's generated code, and the symbol index that is made of it.
 *
 * Code may be replaced at an address, so a look-up is by address and time, and a sample gets no
 * name while it is in doubt what was there. Only functions that have samples go into the index. The
 * first at an address lies there in the index too; one that comes later gets a place of its own,
 * above all real addresses. */
#pragma once

#include "daemon/slice/timed_offset.h"
#include "lib/jit/jit_entry.h"
#include "lib/symbols/index.h"

/* An offset that no symbol will ever hold. */
#define JIT_NOWHERE (UINT64_C(1) << 60)

/* Sampled addresses that wait for a name, in all tables. */
#define JIT_UNNAMED_MAX (512 * 1024)

/* When an entry holds. These rise in this order, unless `earliest_ns` is 0. */
typedef struct {
    uint64_t before_ns;   /* what it replaces was still there then */
    uint64_t earliest_ns; /* where it replaces nothing, it names the samples from then on */
    uint64_t since_ns;    /* it was certainly there then */
} JitTimes;

typedef struct JitTable JitTable;

/* `*n_unnamed` counts them, for that cap. */
JitTable *jit_table_new(size_t *n_unnamed);
void jit_table_free(JitTable *table);

/* It replaces whatever it overlaps. If that proves to have been given samples that were not its
 * own, as it can when a runtime writes late, it loses its name. */
void jit_table_add(JitTable *table, const JitEntry *entry, const JitTimes *times);
/* Whether any code has been replaced by other code. */
bool jit_table_has_reuse(const JitTable *table);

/* Lets go of what was replaced before then. */
void jit_table_expire(JitTable *table, uint64_t before_ns);
/* The map is followed no further, so nothing that it said can be relied on from then on. */
void jit_table_close(JitTable *table, uint64_t at_ns);
size_t jit_table_bytes(const JitTable *table); /* of names */

/* The offset in the index of a sample. One that has no name yet gets that of the
 * first function to be entered at its address, since a runtime's writes may be buffered. */
uint64_t jit_table_offset(JitTable *table, uint64_t address, TimeSpan when);
bool jit_table_has_unnamed(const JitTable *table);

/* NULL if nothing has changed since the last one was taken. */
SymbolIndex *jit_table_take_index(JitTable *table);
void jit_table_mark_changed(JitTable *table);
