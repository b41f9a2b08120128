/* Writes an archive from start to end, with no seeking: its parts, then its images in the order of
 * their ids. One part is in memory at a time. A failed write is left in the stream's ferror(). */
#pragma once

#include <stdio.h>

#include "lib/store/archive.h"

/* One layer of a part as it is made. Fill the manifest and the stacks, and add counts. */
typedef struct {
    Manifest *manifest;
    StackTree *stacks;

    /* Private. */
    GPtrArray *bodies;
} ArchiveLayer;

ArchiveLayer *archive_layer_new(void);
void archive_layer_free(ArchiveLayer *layer);
/* Adds to the image's samples too, but not to the meter's, which are those of the whole slice. */
void archive_layer_add(ArchiveLayer *layer, uint32_t image, const CountGroup *group);

typedef struct ArchiveWriter ArchiveWriter;

ArchiveWriter *archive_writer_new(FILE *out);
void archive_writer_free(ArchiveWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ArchiveWriter, archive_writer_free)

/* Only a folded part has layers other than LAYER_ADDRESSES; those that it lacks are NULL. */
void archive_writer_add_part(ArchiveWriter *writer, const ArchiveSelection *selection,
                             bool is_whole, FoldLevel folding,
                             ArchiveLayer *const layers[N_LAYERS]);

typedef struct {
    ImageId id;
    const SymbolIndex *index;
    bool has_all_symbols;
    const LineSet *lines; /* or NULL */
    int binary_fd;        /* or -1 */
} ImagePieces;

bool archive_writer_add_image(ArchiveWriter *writer, const ImagePieces *pieces, GError **error);
/* Returns the archive's size. */
uint64_t archive_writer_finish(ArchiveWriter *writer);
