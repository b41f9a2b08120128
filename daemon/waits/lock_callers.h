/* Tells a wait for a lock by its caller, where the system call does not show it. A read-write lock
 * sleeps on a futex just as an idle pool does, and PostgreSQL waits for a row in epoll.
 *
 * A worker reads each image's index once, for the functions that block only to get a lock. */
#pragma once

#include "daemon/slice/open_slice.h"
#include "daemon/workers/pool.h"

#define LOCK_IMAGES_MAX 4096

typedef struct LockCallers LockCallers;

LockCallers *lock_callers_new(Workers *workers);
void lock_callers_free(LockCallers *self); /* after the workers */

/* Asks about the images that the wait's stack needs, and makes the slice wait for the answers. */
void lock_callers_prepare(LockCallers *self, const OpenSlice *slice, const SeenWait *wait);
/* Whether one of the innermost frames is known to be in such a function. */
bool lock_callers_match(LockCallers *self, const OpenSlice *slice, const SeenWait *wait);
