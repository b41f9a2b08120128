/* The counts of one slice while it is open. Until tally_finish(), the image of a count or frame is
 * the number of a source, since which image that is may not be known yet. */
#pragma once

#include "daemon/config.h"
#include "daemon/count_log.h"
#include "daemon/tracking/processes.h"

/* A slice closes early when it has this many counts and frames. */
#define TALLY_COUNTS_MAX (1024 * 1024)
#define TALLY_PATH_EXCESS_BYTES_MAX (256 * KIB) /* see path_excess_bytes() */

typedef struct {
    Task task; /* its strings are the manifest's, and the program's are not set yet */
    Program *program;
} TallyTask;

typedef struct {
    Record *record;
    GPtrArray *sources; /* Source *; one stands for all that are known to be its image */
    GArray *tasks;      /* TallyTask */
    uint64_t stamp;     /* marks the sources and threads that are numbered here */
    uint64_t start_ns, longest_ns;
    uint64_t end_ns; /* no sample is later; UINT64_MAX until it is in the outbox */
    bool closed;
    unsigned n_waiting; /* samples that are yet to be counted here, once they have their stacks */

    /* Private. */
    GHashTable *source_numbers, *image_numbers;
    GHashTable *long_paths;
    size_t path_excess_bytes;
    CountLog *log;
} Tally;

Tally *tally_new(uint64_t stamp, uint64_t start_ns, uint64_t longest_ns);
void tally_free(Tally *tally);

size_t tally_size(const Tally *tally); /* its counts and frames */
bool tally_is_full(const Tally *tally);

/* Whether there is room for an interned path, which may be NULL. Only a long one is ever refused.
 */
bool tally_admit_path(Tally *tally, char *path);

void tally_add_source(Tally *tally, Source *source);

static inline uint32_t tally_source_number(Tally *tally, Source *source) {
    if (source->slice_stamp != tally->stamp)
        tally_add_source(tally, source);
    return source->number;
}

/* Copies the strings. `program` may be NULL, and then `task->app` counts. */
uint32_t tally_add_task(Tally *tally, const Task *task, Program *program);
/* Adds one sample; `key->samples` is ignored. */
static inline void tally_count(Tally *tally, const RecordCount *key) {
    count_log_add(tally->log, key);
}

/* The addresses that were counted against `source`: an array of uint64_t. */
GArray *tally_offsets_of(Tally *tally, const Source *source);

typedef struct {
    const Config *config;
    const Source *dynamic; /* whose offsets are timed addresses, to be looked up in `regions` */
    const GArray *regions; /* KernelRegion; or NULL */
    /* The offset to store, for one that was counted against a source of IMAGE_JIT. */
    uint64_t (*jit_offset)(const Tally *tally, const Source *source, uint64_t counted, void *data);
    void *data;
} TallyNaming;

/* Names the counts by what is known of their sources now, and gives up the record. */
Record *tally_finish(Tally *tally, const TallyNaming *naming);
