/* Remembers since when each file system that files were found on has been mounted.
 *
 * A device number is given out again after an unmount, and the next file system may have another
 * file with the same path, inode number, size and times. So a file that is found later is a
 * mapping's only if its file system was already there while the mapping was in use. */
#pragma once

#include "daemon/workers/watches.h"
#include "kernel-interface/broker/broker.h"

#define KNOWN_MOUNTS_MAX 4096

typedef struct Mounts Mounts;

/* Borrows `watches`. The thread's default event loop tells it when our own mounts change. */
Mounts *mounts_new(Watches *watches);
void mounts_free(Mounts *mounts);

/* Takes what a worker has found, with its watch on the file or 0. It had the file open at
 * `seen_ns`. Returns the earliest time at which the mount is proven to have been there. */
uint64_t mounts_note(Mounts *mounts, const MountFacts *facts, int watch, uint64_t seen_ns);
/* Whether a watch on some file of that mount would tell of its end. */
bool mounts_is_watched(Mounts *mounts, const MountFacts *facts);
