#include "lib/store/unwind_data.h"

#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/store/images.h"
#include "lib/store/layout.h"

#define UNWIND_FILE "unwind"

bool store_unwind_data_save(int store_fd, const ImageId *id, int fd, GError **error) {
    auto_fd int saved_fd = store_image_file(store_fd, id, UNWIND_FILE);
    if (saved_fd >= 0)
        return true;
    auto_fd int folder_fd = store_image_folder(store_fd, id, error);
    g_auto(PendingFile) file = PENDING_FILE_INIT;
    struct stat before, after;
    if (folder_fd < 0 || !pending_file_create(&file, folder_fd, STORE_FILE_MODE, error))
        return false;
    bool known = fstat(fd, &before) == 0;
    if (!cfi_extract(fd, file.fd, error))
        return false;
    if (!known || fstat(fd, &after) < 0 ||
        memcmp(&before.st_mtim, &after.st_mtim, sizeof before.st_mtim) != 0)
        return FAIL(error, ERROR_CHANGED, "it changed while it was being read");
    return pending_file_publish(&file, UNWIND_FILE, error);
}

CfiTable *store_unwind_data_open(int store_fd, const ImageId *id) {
    int fd = store_image_file(store_fd, id, UNWIND_FILE);
    return fd >= 0 ? cfi_table_open(fd) : NULL;
}
