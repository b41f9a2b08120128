/* Sums any number of counts by their keys, in bounded memory, and writes them image by image.
 *
 * The table holds one image's counts, so that it stays in the CPU's cache. When another image's
 * come, or it is full, it is spilled to a scratch file, and at the end each image's spills are
 * summed once more, a large image's a few tasks at a time. A key stays split only if those alone
 * have more keys than the table holds, which costs space and nothing else. */
#pragma once

#include "lib/retention/pruning.h"

#define SUMS_MAX_ROWS (1U << 20)

/* A file that is written to its end, out of an allowance that it shares with others. */
typedef struct {
    int fd;
    uint64_t size;
    uint64_t *left_bytes;
} Spool;

/* Appends the bytes and empties them. ERROR_OVER_QUOTA past the allowance. */
bool spool_write(Spool *spool, GString *bytes, GError **error);

typedef struct Sums Sums;

/* Indices refer to `manifest`, which may grow meanwhile. `scratch` is empty. */
Sums *sums_new(Manifest *manifest, Spool *scratch);
void sums_free(Sums *sums);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sums, sums_free)

/* The group's CPU is dropped. If a spill fails, the next of the two functions below reports it. */
void sums_add(Sums *sums, uint32_t image, const CountGroup *group);
/* Empties the table, and gives its memory back. */
bool sums_spill(Sums *sums, GError **error);

/* Sets the size of each image in the manifest. Counts that have callers need a `pruning`, and may
 * be written again with another. */
bool sums_write(Sums *sums, Pruning *pruning, Spool *out, GError **error);
