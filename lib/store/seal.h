/* Regroups records of the journal into an epoch: one file for each image.
 * Memory follows the tasks of the epoch, and 4 bytes for each frame, but not its counts. */
#pragma once

#include "lib/format/part.h"

/* Slices share their frames until there are this many. Those are then written and forgotten. */
#define SEAL_FRAMES_MAX (1536 * 1024)

/* Publishes the epoch under `epochs_fd` with one rename, once its files are synced; the caller
 * syncs that folder. What is damaged in `records` gives a warning, and its samples count as lost.
 * A record that has an unknown section is published as it is, between the epochs of the others. */
bool epoch_seal(int epochs_fd, Part *const *records, size_t n_records, GPtrArray *warnings,
                GError **error);

/* Merges the waits of those records as epoch_seal() does, and appends them to `out` as one record.
 * Appends nothing if they have none. */
bool waits_seal(Part *const *records, size_t n_records, GPtrArray *warnings, GString *out,
                GError **error);
