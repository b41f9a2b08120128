/* Reads an archive: one file with a selection's parts, and the names of its images.
 *
 * An archive may come from anyone. It names no file, its pieces have sizes but no positions, so
 * none can overlap another, and what they decode to is bounded by their size. */
#pragma once

#include <sys/stat.h>

#include "lib/format/part.h"
#include "lib/lines/names.h"

#define ARCHIVE_FORMAT 2
#define ARCHIVE_END_SIZE (BLOCK_HEADER_SIZE + 8)
#define ARCHIVE_MAX_SELECTION_BYTES (256 * KIB) /* of each of its texts */

/* What a part was limited to, as flags, one selector on a line. Each is "" for no limit. */
typedef struct {
    const char *slices; /* time and hosts */
    const char *images;
    const char *rows; /* all that takes some of one image's samples in a slice, and leaves others */
} ArchiveSelection;

typedef struct {
    uint32_t selection; /* index */
    bool is_whole;      /* it has every sample of its slices */
    FoldLevel folding;
    LayerSizes layers[N_ARCHIVED_LAYERS];
    uint64_t at;
} ArchivePart;

typedef struct {
    ImageId id;
    bool has_all_symbols; /* and not just those that its samples and stacks need */
    uint64_t index_size, lines_size, binary_size; /* on disk; the last two may be 0 */
    uint64_t binary_modified_s;
    uint64_t at;
} ArchiveImage;

typedef struct {
    char *path;
    GArray *selections; /* ArchiveSelection */
    GArray *parts;      /* ArchivePart */
    GArray *images;     /* ArchiveImage, by id */
    bool has_unknown;   /* its contents have a section that this version skips */

    /* Private. */
    GStringChunk *strings;
    struct stat status;
} Archive;

/* Whether it is a regular file that starts as an archive does. Opens nothing else. */
bool archive_is_at(const char *path);

/* Reads the table of contents, and keeps no descriptor. ERROR_DAMAGED for bad bytes. */
Archive *archive_read(int fd, const char *path, GError **error);
Archive *archive_ref(Archive *archive);
void archive_unref(Archive *archive);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_unref)

const ArchiveImage *archive_find_image(const Archive *archive, const ImageId *id); /* or NULL */

/* Each of these opens the file again: ERROR_CHANGED if it has been replaced. */
SymbolIndex *archive_load_index(const Archive *archive, const ArchiveImage *image,
                                bool with_symbols, GError **error);
bool archive_load_lines(const Archive *archive, const ArchiveImage *image, LineSet *into,
                        GError **error);
/* A file in memory, once it is proven to have the image's id. */
int archive_load_binary(const Archive *archive, const ArchiveImage *image, GError **error);
