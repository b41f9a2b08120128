/* Moves offsets to their function's first byte, by the images' saved indexes. An offset in no known
 * function stays where it is. Indexes are remembered, without their names, up to a cap. */
#pragma once

#include "lib/format/manifest.h"

typedef struct Starts Starts;

Starts *starts_new(int store_fd);
void starts_free(Starts *starts);

/* May load an index, so go image by image. */
void starts_choose_image(Starts *starts, const ImageEntry *image);
/* How far the offset lies into its function, in the chosen image. */
uint32_t starts_distance(const Starts *starts, uint64_t offset);
