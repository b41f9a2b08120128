/* What query_run() shares with its stages. Private to lib/query. */
#pragma once

#include "lib/base/numbering.h"
#include "lib/query/folded.h"
#include "lib/query/function_sums.h"
#include "lib/query/program_share.h"
#include "lib/query/query.h"
#include "lib/query/raw_stacks.h"
#include "lib/query/runtime_functions.h"

typedef struct {
    const Query *query;
    Profile *profile;
    Filter **filters;    /* the profile's; NULL for a selector that is not used */
    GPtrArray *sums;     /* ImageSums * or NULL; see image_slot() */
    RawStacks *stacks;   /* NULL unless they were asked for */
    Sites *sites;        /* likewise */
    Numbering *contexts; /* Context */
    Span stored;         /* all that the stores hold */
    ProgramShare share;
    FoldedNotes folded;
    uint64_t disk_bytes; /* of the parts that have been read */
    uint64_t n_cells;    /* in all of `sums` */
    bool has_read_functions;
} QueryRun;

/* Fills each selected image's sums, and the profile's hosts, events, origins and coverage. */
bool query_scan(QueryRun *run, GError **error);
/* Turns the sums into rows, and names the sites. `verb` is as for query_name_sites(). */
bool query_name(QueryRun *run, const char *verb, GError **error);
/* Sets the profile's notices, and its other texts for the user. */
void query_explain(const QueryRun *run);

static inline ImageSums *query_sums(QueryRun *run, Image *image) {
    void **sums = image_slot(run->sums, image);
    return *sums = *sums ?: g_memdup2(&(ImageSums){.image = image}, sizeof(ImageSums));
}

static inline void query_progress(const QueryRun *run, const char *stage, double done) {
    if (run->query->progress)
        run->query->progress(stage, done, run->query->progress_data);
}

/* If no row depends on offsets, an image's sums hold each origin's samples at offset 0, and under
 * this origin the same samples by offset, from which to count the unnamed. */
#define ORIGIN_OF_OFFSETS UINT32_MAX

static inline bool query_rows_have_functions(const Query *query) {
    return keys_have(&query->keys, KEY_FUNCTION) || query->functions_as_symbols;
}

static inline bool query_rows_have_function_lines(const Query *query) {
    return query_rows_have_functions(query) && keys_have(&query->keys, KEY_LINE);
}

static inline bool query_stacks_have_functions(const Query *query) {
    return query->stacks && !keys_have(&query->keys, KEY_EACH_SYMBOL);
}

/* Whether each sample's function of a runtime is looked up. */
static inline bool query_reads_functions(const QueryRun *run) {
    return query_rows_have_functions(run->query) || query_stacks_have_functions(run->query) ||
           run->filters[SELECT_FUNCTION];
}

static inline bool query_rows_need_offsets(const QueryRun *run) {
    const Keys *keys = &run->query->keys;
    return keys_have(keys, KEY_SYMBOL) || keys_have(keys, KEY_EACH_SYMBOL) ||
           keys_have(keys, KEY_LINE) || keys_have(keys, KEY_ADDRESS) || keys_have(keys, KEY_LOOP) ||
           run->filters[SELECT_SYMBOL] || run->stacks || query_reads_functions(run);
}
