/* Decides which of an image's paths in one part belong to a selection, and so may be shown.
 *
 * A path is shown if a task with selected samples is known to have used it. Where the part cannot
 * tell, as in format 1, the image goes by a stand-in: the file name that all its paths end in, or
 * else UNKNOWN_PATH. A stand-in never starts with a slash. */
#pragma once

#include "lib/select/catalog.h"
#include "lib/select/history.h"

#define UNKNOWN_PATH "[unknown path]"

typedef struct {
    const Manifest *manifest;
    bool *tasks;  /* the caller sets those that have selected samples */
    bool *images; /* and those that such samples, or their stacks, lie in */

    /* Private. */
    bool is_all;          /* only images were selected */
    bool is_local;        /* its uids are this machine's */
    bool is_own;          /* a command that the reading user recorded */
    GHashTable *programs; /* of `tasks`, once they are needed */
} PartUse;

/* `part` is NULL for one of a store that is read whole. `filters` is indexed by Selector. */
PartUse part_use_make(const Manifest *manifest, const HistoryPart *part, Filter *const *filters);
void part_use_clear(PartUse *use);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PartUse, part_use_clear)

/* The paths to show for one of the manifest's images, which last as long as the manifest does. */
GPtrArray *part_use_paths(PartUse *use, uint32_t index, bool is_selected);

/* Gives each image that is in use those paths, and the users who ran it. */
void part_use_show(PartUse *use, Catalog *catalog, Filter *const *filters);
