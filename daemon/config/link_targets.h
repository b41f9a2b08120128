/* Where absolute globs lead through symbolic links. The kernel names a file by its real path, so
 * /srv/current/bin matches nothing until it is spelled /srv/releases/7/bin. A deployment moves
 * such a link while the old programs still run, so earlier targets are kept. Not thread-safe. */
#pragma once

#include "lib/base/error.h"

typedef struct LinkTargets LinkTargets;

/* Follows the links at once. A glob that is not absolute gets no target. */
LinkTargets *link_targets_new(char *const *globs);
void link_targets_free(LinkTargets *self);

/* The other spellings of the glob at `index`, as globs. Valid until the next refresh. */
const GPtrArray *link_targets_of(const LinkTargets *self, guint index);

/* Follows the links again, unless that was done a moment ago, and tells whether one has moved.
 * A file system that does not answer holds the caller up once, and briefly. */
bool link_targets_refresh(LinkTargets *self);
