/* What an archive needs of each image, gathered while its parts are written.
 * Private to lib/archiving. */
#pragma once

#include "lib/archiving/archiving.h"
#include "lib/store/archive_writer.h"

typedef struct {
    Image *image;
    bool is_sampled;

    /* Private. */
    OffsetSums offsets;
} ImageNeed;

typedef struct {
    const Query *query;
    Profile *profile;
    const ArchiveOptions *options;
    GPtrArray *needs; /* ImageNeed * or NULL, as the catalog numbers images */
} ImageNeeds;

ImageNeeds image_needs_make(const Query *query, Profile *profile, const ArchiveOptions *options);
void image_needs_clear(ImageNeeds *needs);

ImageNeed *image_needs_find(ImageNeeds *needs, Image *image);
void image_need_add(ImageNeed *need, uint64_t offset);

/* Writes the images that were given any offset. */
bool image_needs_write(ImageNeeds *needs, ArchiveWriter *writer, ArchiveTotals *totals,
                       GError **error);
