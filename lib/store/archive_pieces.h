/* The pieces that only archives have: an image's lines, and its binary. Private to lib/store.
 * Messages follow the piece's name. */
#pragma once

#include "lib/format/block.h"
#include "lib/lines/line_set.h"

#define ARCHIVE_MAX_BINARY_BYTES (2 * GIB)
#define BINARY_BLOCK_BYTES MIB

void lines_encode(const LineSet *table, const ImageId *id, GString *out);
bool lines_read(Extent extent, const ImageId *id, LineSet *into, GError **error);

/* A file in memory, which has that id; or -1. */
int binary_read(Extent extent, const ImageId *id, GError **error);
