/* Where a recording goes. It begins in a new folder beside the store, and takes the store's place
 * only once it is under way, so a run that cannot start costs no earlier one. The collector holds
 * the folder by descriptor, and does not notice the move. */
#pragma once

#include "lib/base/error.h"

typedef struct {
    char *store, *old;
    char *folder;             /* what the collector is given */
    bool staged;              /* `folder` is ours, and not yet in place */
    int store_lock, old_lock; /* held on earlier recordings until they are moved; or -1 */
} Target;
#define TARGET_INIT \
    { .store_lock = -1, .old_lock = -1 }

/* Refuses whatever would move or delete anything but an idle recording. */
bool target_prepare(Target *target, const char *path, bool append, GError **error);
/* Whether or not this succeeds, the recording is kept, and `folder` says where. */
bool target_commit(Target *target, GError **error);
/* Removes a folder that was not committed. */
void target_clear(Target *target);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Target, target_clear)
