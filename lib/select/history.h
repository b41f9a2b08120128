/* Walks the parts of several stores, with one store open and one manifest in memory at a time.
 * A part outside the time range costs only its summary.
 *
 * A store may be an archive, or a folder of them. The same samples in several count once, slice by
 * slice and image by image, so a part may be visited several times, each with other slices. One
 * store is walked in sequence. Of several, unfolded and unselected parts come first. */
#pragma once

#include "lib/select/selection.h"
#include "lib/store/reader.h"

typedef struct {
    const char *store; /* one of the selection's strings; in a folder, lasts as long as the walk */
    Part *part;
    const Manifest *manifest;
    const bool *wanted; /* for each slice: it belongs to the range, and has something new.
                         * For a bucket: some slice of it belongs there. */
    TimeRange range;    /* the selection's, within any saved range */
    double progress;    /* of the walk, from 0 to 1 */

    /* These matter only where archives are read. */
    Archive *archive;               /* NULL for a store */
    const ArchiveSelection *limits; /* likewise */
    bool is_whole;                  /* it has every sample of its slices */
    bool is_again;                  /* it was visited before, for other slices */
    bool is_counted;                /* the wanted slices' totals came with an earlier part */
    GHashTable *repeated;           /* see history_takes(); NULL if it takes all */
} HistoryPart;

/* False if the image's counts in the wanted slices came with an earlier part. */
static inline bool history_takes(const HistoryPart *part, const ImageId *id) {
    return !part->repeated || !g_hash_table_contains(part->repeated, id);
}

/* Two texts of an ArchiveSelection on one line, cut short if it is long. */
char *history_describe_limits(const char *first, const char *second);

typedef bool HistoryVisitor(const HistoryPart *part, void *data, GError **error);

Span slice_span(const Slice *slice);

/* Visits each part that has a wanted slice. What is damaged is left out and added to `warnings`,
 * which may be NULL. `whole` is widened to all that the stores hold, whatever the range.
 * Fails with ERROR_UNSUPPORTED if stores overlap in a way that cannot be separated. */
bool history_walk(const Selection *selection, HistoryVisitor *visit, void *data, Span *whole,
                  GPtrArray *warnings, GError **error);

/* Takes the failure to read a file. Returns true, and adds a warning, if the rest is still worth
 * reading; otherwise passes it on. */
bool history_tolerate(GError *failure, GPtrArray *warnings, GError **error);
