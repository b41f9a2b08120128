/* What a store takes on disk, in allocated blocks. A file with several links counts once. */
#pragma once

#include "lib/store/reader.h"

typedef struct {
    uint64_t bytes;
    uint64_t binaries_bytes; /* of those, kept binaries */
    uint64_t n;
} ImagesUsage;

/* Exact while the image quota is locked. */
ImagesUsage usage_of_images(int store_fd);

typedef struct {
    uint64_t bytes;       /* of everything but images/ */
    uint64_t saved_bytes; /* of those, what saved ranges hold */
    GArray *parts;        /* uint64_t: for each part of the store, all that it takes */
    GArray *lengths;      /* the length of its file; 0 for a folder */
    GArray *unsaved;      /* all that it takes, less what a saved range holds too */
} DiskUsage;

void usage_measure(DiskUsage *usage, const Store *store);
void usage_clear(DiskUsage *usage);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DiskUsage, usage_clear)
