/* What one process's perf map has said, and the symbol index that is made of it.
 *
 * Code may be replaced at an address, so a look-up is by address and time. Only functions that have
 * samples go into the index. The first at an address lies there in the index too; one that comes
 * later gets a place of its own, above all real addresses. */
#pragma once

#include "lib/symbols/index.h"
#include "lib/symbols/perf_map.h"

/* An offset that no symbol will ever hold. */
#define JIT_NOWHERE (UINT64_C(1) << 60)

/* Sampled addresses that wait for a name, in all tables. */
#define JIT_UNNAMED_MAX (512 * 1024)

typedef struct JitTable JitTable;

/* `*n_unnamed` counts them, for that cap. */
JitTable *jit_table_new(size_t *n_unnamed);
void jit_table_free(JitTable *table);

/* From `since_ns` on, it replaces whatever it overlaps. */
void jit_table_add(JitTable *table, const PerfMapEntry *entry, uint64_t since_ns);
/* Lets go of what was replaced before then. */
void jit_table_expire(JitTable *table, uint64_t before_ns);
/* The map is followed no further, so nothing that it said can be relied on from then on. */
void jit_table_close(JitTable *table, uint64_t at_ns);
size_t jit_table_bytes(const JitTable *table); /* of names */

/* The offset in the index of a sample. One that has no name yet gets that of the first function to
 * be entered at its address, since some runtimes write their map only on request or at exit. */
uint64_t jit_table_offset(JitTable *table, uint64_t address, uint64_t time_ns);
bool jit_table_has_unnamed(const JitTable *table);

/* NULL if nothing has changed since the last one was taken. */
SymbolIndex *jit_table_take_index(JitTable *table);
