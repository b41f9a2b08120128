/* Moves offsets to their function's first byte, by the images' saved indexes. An offset in no known
 * function stays where it is. Indexes are remembered, without their names, up to a cap. */
#pragma once

#include "lib/store/manifest.h"

typedef struct Rounding Rounding;

Rounding *rounding_new(int store_fd);
void rounding_free(Rounding *rounding);

/* May load an index, so go image by image. */
void rounding_choose_image(Rounding *rounding, const ImageEntry *image);
/* How far the offset lies into its function, in the chosen image. */
uint32_t rounding_distance(const Rounding *rounding, uint64_t offset);
