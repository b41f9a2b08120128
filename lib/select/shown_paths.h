/* Decides which of an image's paths in one part belong to a selection, and so may be shown.
 *
 * A path is shown if a task with selected samples is known to have used it. Where the part cannot
 * tell, as in format 1, the image goes by a stand-in: the file name that all its paths end in, or
 * else UNKNOWN_PATH. A stand-in never starts with a slash. */
#pragma once

#include "lib/select/part_selection.h"

#define UNKNOWN_PATH "[unknown path]"

/* The paths to show for one of the manifest's images, once the selected counts have been visited.
 * They last as long as the manifest does. */
GPtrArray *shown_paths_list(PartSelection *selection, uint32_t index);
/* Gives each image that is in use those paths, and the users who ran it. */
void shown_paths_add(PartSelection *selection);

/* A query selects by symbol only after it has read all parts, so the paths that it added may be
 * those of tasks with no sample in the symbols. Before it names images, it withdraws the paths of
 * those that have several. Once each image's `samples` and `in_stacks` are known, restoring reads
 * the counts of the sampled images again, but only if one that will be shown has several paths. */
void shown_paths_withdraw(Catalog *catalog);
bool shown_paths_restore(Catalog *catalog, const Selection *selection, Filter *const *filters,
                         const NameOptions *options, GError **error);
