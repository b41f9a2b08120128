/* Regroups records of the journal into an epoch: one file for each image.
 * Memory follows the tasks and frames of the epoch, not its counts. */
#pragma once

#include "lib/store/part.h"

/* Publishes the epoch under `epochs_fd` with one rename, once its files are synced; the caller
 * syncs that folder. What is damaged in `records` gives a warning, and its samples count as lost.
 */
bool epoch_seal(int epochs_fd, Part *const *records, size_t n_records, GPtrArray *warnings,
                GError **error);
