#include "lib/store/unwind_data.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/store/images.h"
#include "lib/store/names_share.h"

bool store_unwind_data_exists(int store_fd, const ImageId *id) {
    auto_fd int fd = store_image_file(store_fd, id, IMAGE_UNWIND_FILE);
    return fd >= 0 && cfi_is_current(fd);
}

bool store_unwind_data_save(int store_fd, const ImageId *id, int fd, GError **error) {
    if (store_unwind_data_exists(store_fd, id))
        return true;
    /* Extracted into memory first, since the image quota needs to know the size. */
    auto_fd int memory_fd = memfd_create(IMAGE_UNWIND_FILE, MFD_CLOEXEC);
    if (memory_fd < 0)
        return FAIL_ERRNO(error, "cannot make a file in memory");
    struct stat before, after;
    bool known = fstat(fd, &before) == 0;
    if (!cfi_extract(fd, memory_fd, error))
        return false;
    if (!known || fstat(fd, &after) < 0 ||
        memcmp(&before.st_mtim, &after.st_mtim, sizeof before.st_mtim) != 0)
        return FAIL(error, ERROR_CHANGED, "it changed while it was being read");
    g_autoptr(GMappedFile) data = g_mapped_file_new_from_fd(memory_fd, FALSE, NULL);
    return data
               ? names_share_save(store_fd, id, IMAGE_UNWIND_FILE, g_mapped_file_get_contents(data),
                                  g_mapped_file_get_length(data), error)
               : FAIL(error, ERROR_FAILED, "its unwind data does not fit in memory");
}

CfiTable *store_unwind_data_open(int store_fd, const ImageId *id) {
    int fd = store_image_file(store_fd, id, IMAGE_UNWIND_FILE);
    return fd >= 0 ? cfi_table_open(fd) : NULL;
}
