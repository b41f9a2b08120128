/* What a selection keeps of one sealed epoch, named and ready to become rows.
 *
 * Loading reads every count that will be sent, so damage is known before anything is. Memory
 * follows the epoch's frames and distinct addresses, not its samples. */
#pragma once

#include "lib/format/part.h"
#include "lib/query/query.h"

typedef struct {
    Part *part;
    const Manifest *manifest;
    StackTree *stacks;
    Sites *sites;
    Site **frame_sites; /* for each frame that a selected sample has: its site */

    /* For each of the manifest's. */
    Image **images;
    bool *keeps_image, *keeps_task, *keeps_meter;

    char *damage;     /* why some or all of it is left out; or NULL */
    Profile *profile; /* has the images and the functions, but no rows */
} PushEpoch;

/* Borrows all that it is given. `filters` is indexed by Selector. Damage is no failure. */
PushEpoch *push_epoch_load(const char *store, Part *part, const Manifest *manifest,
                           Filter *const *filters, const NameOptions *options, GError **error);
void push_epoch_free(PushEpoch *epoch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PushEpoch, push_epoch_free)

/* The index of the group's meter in the manifest. */
static inline uint32_t push_epoch_meter(const PushEpoch *epoch, const CountGroup *group) {
    return manifest_slice(epoch->manifest, group->slice)->first_meter + group->meter;
}

static inline bool push_epoch_keeps(const PushEpoch *epoch, const CountGroup *group) {
    return epoch->keeps_task[group->task] && epoch->keeps_meter[push_epoch_meter(epoch, group)];
}
