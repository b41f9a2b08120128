/* A store's history at one moment: its epochs and its journal, as parts in sequence.
 *
 * Takes no lock and needs no daemon. Each slice is in exactly one part, whatever rotation and
 * folding do meanwhile, unless `overlaps` says otherwise. Opening reads each part's summary, and
 * the manifests of those whose sequence numbers meet.
 *
 * An archive is read in the same way, but its parts may share slices: see lib/select/history.h. */
#pragma once

#include "lib/store/archive.h"

typedef struct {
    char *path;
    int fd;              /* the folder, for lib/store/images.h; -1 for an archive */
    GPtrArray *parts;    /* Part *, oldest first */
    GPtrArray *warnings; /* char *: each names something damaged that was left out */

    GPtrArray *replaced; /* Part *: those all of whose slices are in another */
    GPtrArray *overlaps; /* char *: each names two of `parts` that share some slices */

    Archive *archive;    /* NULL for a store */
    GPtrArray *archived; /* ArchivePart *, for each of an archive's `parts` */

    /* Private. */
    int epochs_fd;
    GArray *journal_fds;                  /* or the archive's */
    GPtrArray *wait_parts, *wait_entries; /* what `parts` and `archived` of an archive turn to */
} Store;

/* If `path` is no store, the error says what it is. A newer format is ERROR_UNSUPPORTED. */
Store *store_open(const char *path, GError **error);
/* The same, or the archive that is at `path`. */
Store *store_open_any(const char *path, GError **error);
/* Adds `path` to `paths`; or, for a folder of archives, the path of each. Its other files get a
 * line in `warnings`, which may be NULL. Returns whether it was such a folder. */
bool store_list_sources(const char *path, GPtrArray *paths, GPtrArray *warnings);
/* As store_open(), for a folder that is already open. `path` is for messages. */
Store *store_open_fd(int fd, const char *path, GError **error);
/* With the parts of a saved range in place of the history. See saved.h. */
Store *store_open_saved(int fd, const char *path, const char *name, GError **error);
/* Puts the store's parts of waits in place of its parts. Those of the journal become one. Damage
 * adds to `warnings`. Call it once. */
bool store_turn_to_waits(Store *store, GError **error);
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)
