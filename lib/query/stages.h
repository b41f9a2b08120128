/* What query_run() shares with its stages. Private to lib/query. */
#pragma once

#include "lib/query/folded.h"
#include "lib/query/query.h"
#include "lib/query/raw_stacks.h"

typedef struct {
    const Query *query;
    Profile *profile;
    Filter **filters;             /* the profile's; NULL for a selector that is not used */
    RawStacks *stacks;            /* NULL unless they were asked for */
    Span stored;                  /* all that the stores hold */
    const char *selected_program; /* an image that was asked for, and is also a program */
    uint64_t program_samples, program_own_samples; /* in all images, and in that one */
    FoldedNotes folded;
    GError *change;      /* an archive was replaced before its names were read */
    uint64_t disk_bytes; /* of the parts that have been read */
    uint64_t n_cells;    /* in all images' tallies */
} QueryRun;

/* Fills each selected image's tally, and the profile's hosts, events, origins and coverage. */
bool query_scan(QueryRun *run, GError **error);
/* Turns the tallies into rows, and names the sites of stacks. */
void query_name(QueryRun *run);

static inline void query_progress(const QueryRun *run, const char *stage, double done) {
    if (run->query->progress)
        run->query->progress(stage, done, run->query->progress_data);
}

/* If no row depends on offsets, a tally holds each origin's samples at offset 0, and under this
 * origin the same samples by offset, from which to count the unnamed. */
#define ORIGIN_OF_OFFSETS UINT32_MAX

static inline bool query_rows_need_offsets(const QueryRun *run) {
    const Keys *keys = &run->query->keys;
    return keys_have(keys, KEY_SYMBOL) || keys_have(keys, KEY_FUNCTION) ||
           keys_have(keys, KEY_LINE) || keys_have(keys, KEY_ADDRESS) || keys_have(keys, KEY_LOOP) ||
           run->filters[SELECT_SYMBOL] || run->stacks;
}
