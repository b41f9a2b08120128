/* Rows with the ids that XML gives them, and the runs of them that make up an element. */
#pragma once

#include "lib/query/profile.h"

/* A row, with the ids of the elements that it belongs to. */
typedef struct {
    const Row *row;
    uint32_t image, symbol, thread, cpu;
    uint32_t end;    /* 0 for samples; for an end of an arc, its place in calls_arcs(), from 1 */
    uint32_t callee; /* of an arc: a symbol */
} Item;

typedef struct {
    Item *at, *end;
} Run;

/* Orders of items. The first takes BY(KEY, ...) as its data, and the others NULL. */
int by_keys(const void *a, const void *b, void *keys);
int by_image(const void *a, const void *b, void *data);
int by_symbol(const void *a, const void *b, void *data);
int by_callee(const void *a, const void *b, void *data);
int by_thread(const void *a, const void *b, void *data);
#define BY(...) (&(const Keys)KEYS(__VA_ARGS__))

/* Stable, so the last sort is the outermost level. */
void run_sort(Run run, GCompareDataFunc compare, const void *data);
/* Moves `run`, which starts as zero, to the next equal items of `whole`. False at its end. */
bool run_next(Run whole, Run *run, GCompareDataFunc compare, const void *data);

/* Gives the items their ids, and leaves them by symbol. For each value of Item.cpu, `cpus` gets a
 * const Origin * with that CPU, or for waits with that state. */
void items_number(Run all, const Profile *profile, bool has_threads, GArray *cpus);
/* Leaves the samples in `all`, and returns one item for each arc. Both stay by symbol. */
Run items_take_arcs(Run *all);
