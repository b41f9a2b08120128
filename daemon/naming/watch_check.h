/* The sources of one file that were given its image, within one slice, on the word of a watch.
 *
 * A watch does not show a write through a shared mapping until that mapping ends. So before the
 * slice is stored, a worker looks at the file once for them all. If it has changed unannounced,
 * they lose the image, and those that still run are identified anew. */
#pragma once

#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"
#include "daemon/workers/watches.h"

typedef struct {
    Workers *workers;
    Processes *processes;
    Watches *watches;
} WatchCheckParts;

typedef struct WatchCheck WatchCheck;

/* Copies `parts` and `identity`, which is what the last look found. */
WatchCheck *watch_check_new(const WatchCheckParts *parts, const FileIdentity *identity, int watch);
void watch_check_add(WatchCheck *watch_check, MappedCode *code);
/* Takes it, and has the slices with its sources wait for the look. */
void watch_check_confirm(WatchCheck *watch_check);
void watch_check_free(WatchCheck *watch_check);
