/* The sources of one file that were given its image, within one slice, on the word of a watch.
 *
 * A watch does not show a write through a shared mapping until that mapping ends. So before the
 * slice is stored, a worker looks at the file once for them all. If it has changed unannounced,
 * they lose the image, and those that still run are identified anew. */
#pragma once

#include "daemon/naming/watches.h"
#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"

typedef struct {
    Pool *pool;
    Processes *processes;
    Watches *watches;
    void (*progress)(void *data);
    void *data;
} VouchedParts;

typedef struct Vouched Vouched;

/* Copies `parts` and `identity`, which is what the last look found. */
Vouched *vouched_new(const VouchedParts *parts, const FileIdentity *identity, int watch);
void vouched_add(Vouched *vouched, Source *source);
/* Takes it, and has the slices with its sources wait for the look. */
void vouched_confirm(Vouched *vouched);
void vouched_free(Vouched *vouched);
