/* Shares the room for indexes and unwind data among users.
 *
 * When a file does not fit, the user who has most gives way, counting that file. Of that user's
 * images the least sampled go, and are marked as dropped. A new image displaces any of its own
 * user's but other new ones. One that was dropped displaces only those with fewer samples, and only
 * when it is marked as due. The kernel's images stay, and so do those of saved ranges. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/image.h"

/* As image_file_save() in room.h, but makes room. An index that gets none is marked as dropped. */
bool names_share_save(int store_fd, const ImageId *id, const char *name, const void *data,
                      size_t size, GError **error);
