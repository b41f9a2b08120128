/* Keeps a writer's store usable: its folder, its layout and its lock. Any of them can be deleted,
 * moved or replaced while the writer runs, and the writer then goes on at the same path. The
 * exception is a store of `everprof record`, which renames its folder: the writer follows that. */
#pragma once

#include "lib/base/error.h"

typedef struct {
    int fd; /* of the folder; borrowed */
    int lock_fd;
    char *path;
    bool is_recording;
} StoreLock;

/* Takes the lock (ERROR_BUSY if it is held). An empty folder becomes a store; any other that is
 * not one is refused untouched. Call store_lock_end() whether or not it succeeds. */
bool store_lock_begin(StoreLock *lock, int fd, const char *path, GError **error);
void store_lock_end(StoreLock *lock);

/* Makes again whatever is missing. If the path no longer leads to the folder, it begins anew there
 * and sets `*moved`: the descriptor keeps its number, and is then that of the new folder.
 * After ERROR_DENIED, writing may still be tried. After any other error the store is not ours. */
bool store_lock_renew(StoreLock *lock, bool *moved, GError **error);
