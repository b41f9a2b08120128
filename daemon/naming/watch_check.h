/* Confirms the mappings of one file that got their image, in one slice, only because an inotify
 * watch showed no change.
 *
 * A watch does not report a write through a shared mapping until that mapping ends. So before
 * the slice is stored, a worker checks the file once for all of them. If it has changed without
 * a report, they lose the image, and those that still run are identified anew. */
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

/* Copies `parts`, and `identity`, which is what the file's last check found. */
WatchCheck *watch_check_new(const WatchCheckParts *parts, const FileIdentity *identity, int watch);
void watch_check_add(WatchCheck *watch_check, MappedCode *code);
/* Takes it and starts the check. Slices that have its code wait for the result. */
void watch_check_confirm(WatchCheck *watch_check);
void watch_check_free(WatchCheck *watch_check);
