/* Removes files that nothing needs any more. Only the store's writer may call these. */
#pragma once

#include "lib/format/journal_record.h"
#include "lib/store/reader.h"

/* What a crash left: unfinished files, and parts that thinning has replaced. Other processes write
 * in images/, so a file there goes only if it was last written before `stale_ns`, by the real
 * clock.
 */
bool sweep_leftovers(const Store *store, int64_t stale_ns, GError **error);

/* The files and marks of images that no part or saved range refers to, that are not in `kept`, a
 * set of ImageId which gains those that stay, and that store_image_touch() has not touched since
 * `stale_ns`. */
bool sweep_images(const Store *store, GHashTable *kept, int64_t stale_ns, GError **error);

GHashTable *image_set_new(void);
void image_set_add_record(GHashTable *set, const JournalRecord *record); /* with its waits */
