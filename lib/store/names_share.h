/* Shares the image quota for indexes and unwind data among users.
 *
 * When a file does not fit, images are evicted from the user who has most, counting that file. The
 * least sampled go first, and are marked as dropped. A new image may evict any image of its own
 * user, except other new ones. A dropped image may evict only those with fewer samples, and only
 * when it is marked as due. The kernel's images and those of saved ranges are never evicted.
 *
 * Before any names go, the unwind data of seldom sampled images goes in the same order, once their
 * lease has run out. It is of use only while a program runs, and is made again if it does. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/image.h"

/* As image_file_save(), but evicts if need be. An index that still does not fit is marked as
 * dropped. */
bool names_share_save(int store_fd, const ImageId *id, const char *name, const void *data,
                      size_t size, GError **error);
