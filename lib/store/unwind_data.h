/* STORE/images/<id>/unwind: an image's call-frame information, for the daemon alone. With it a
 * stack can be unwound after its process and its file have gone. */
#pragma once

#include "lib/base/image.h"
#include "lib/unwind/cfi.h"

bool store_unwind_data_exists(int store_fd, const ImageId *id); /* in the present form */
/* Does nothing if the store has it. `fd` is the image's ELF file. */
bool store_unwind_data_save(int store_fd, const ImageId *id, int fd, GError **error);
CfiTable *store_unwind_data_open(int store_fd, const ImageId *id); /* NULL if there is none */
