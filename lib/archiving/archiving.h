/* Writes a query's selection as an archive.
 *
 * It gets the selected samples, the tasks that had them, the frames of their stacks, and the names
 * and lines of those places. Of all else in the range it gets only each slice's totals. */
#pragma once

#include <stdio.h>

#include "lib/query/query.h"

typedef struct {
    bool with_binaries; /* of the images that have samples, with all their symbols */
    bool without_lines, without_stacks;
} ArchiveOptions;

typedef struct {
    uint64_t samples, bytes;
    guint images, calling_images; /* those with samples; those only in stacks */
    guint binaries, missing_binaries;
} ArchiveTotals;

/* `profile` is the query's result, which has settled what its patterns mean; it gains warnings.
 * After ERROR_CHANGED, run the query again and write to a new stream. */
bool archive_write(const Query *query, Profile *profile, const ArchiveOptions *options, FILE *out,
                   ArchiveTotals *totals, GError **error);
