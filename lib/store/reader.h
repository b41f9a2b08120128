/* A store's history at one moment: its epochs and its journal, as parts in sequence.
 *
 * Takes no lock and needs no daemon. Each slice is in exactly one part, whatever rotation and
 * folding do meanwhile. Opening reads each part's summary and nothing more. */
#pragma once

#include "lib/store/part.h"

typedef struct {
    char *path;
    int fd;              /* the folder, for lib/store/images.h */
    GPtrArray *parts;    /* Part *, oldest first */
    GPtrArray *warnings; /* char *: each names something damaged that was left out */

    GPtrArray *replaced; /* Part *: those that a folded part has taken the place of */

    /* Private. */
    int epochs_fd;
    GArray *journal_fds;
} Store;

/* If `path` is no store, the error says what it is. A newer format is ERROR_UNSUPPORTED. */
Store *store_open(const char *path, GError **error);
/* The same, for a folder that is already open. `path` is for messages. */
Store *store_open_fd(int fd, const char *path, GError **error);
/* With the parts of a saved range in place of the history. See saved.h. */
Store *store_open_saved(int fd, const char *path, const char *name, GError **error);
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)
