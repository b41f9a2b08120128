/* What a selection keeps of one sealed epoch, named and ready to become rows.
 *
 * Loading reads every count that will be sent, so damage is known before anything is. Memory
 * follows the epoch's frames and distinct addresses, not its samples. */
#pragma once

#include "lib/query/query.h"
#include "lib/select/part_selection.h"

typedef struct {
    const Manifest *manifest;
    PartSelection *selection; /* keeps no damaged image */
    Sites *sites;
    Site **frame_sites; /* for each frame that a selected sample has: its site */

    char *damage;     /* why some or all of it is left out; or NULL */
    Profile *profile; /* has the images and the functions, but no rows */

    /* Private. */
    HistoryPart part;
    bool *wanted;
} PushEpoch;

/* Borrows all that it is given. `filters` is indexed by Selector. Damage is no failure. */
PushEpoch *push_epoch_load(const char *store, Part *part, const Manifest *manifest,
                           Filter *const *filters, const NameOptions *options, GError **error);
void push_epoch_free(PushEpoch *epoch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PushEpoch, push_epoch_free)
