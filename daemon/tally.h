/* The counts of one slice while it is open. Until tally_finish(), a count's image is the number of
 * a source, since which image that is may not be known yet. */
#pragma once

#include "daemon/config.h"
#include "daemon/tracking/processes.h"
#include "lib/store/record.h"

/* A slice closes early when it has this many distinct counts. */
#define TALLY_COUNTS_MAX (512 * 1024)

typedef struct {
    Task task; /* its strings are reference-counted, and `app` is not set yet */
    Program *program;
} TallyTask;

typedef struct {
    Record *record;
    GPtrArray *sources; /* Source * */
    GArray *tasks;      /* TallyTask */
    uint64_t stamp;     /* marks the sources and threads that are numbered here */

    /* Private: open addressing over the record's counts, from 1. */
    uint32_t *slots;
    size_t n_slots;
} Tally;

Tally *tally_new(uint64_t stamp);
void tally_free(Tally *tally);

void tally_add_source(Tally *tally, Source *source); /* sets its number and stamp */
/* Copies the strings. `program` may be NULL, and then `task->app` counts. */
uint32_t tally_add_task(Tally *tally, const Task *task, Program *program);
/* Adds one sample; `key->samples` is ignored. */
void tally_count(Tally *tally, const RecordCount *key);

/* The addresses that were counted against `source`: an array of uint64_t. */
GArray *tally_offsets_of(const Tally *tally, const Source *source);

typedef struct {
    const Config *config;
    const Source *dynamic; /* whose offsets are addresses, to be looked up in `regions` */
    const GArray *regions; /* KernelRegion; or NULL */
} TallyNaming;

/* Names the counts by what is known of their sources now, and gives up the record. */
Record *tally_finish(Tally *tally, const TallyNaming *naming);
