/* Kept binaries. A copy is the file as it was, so that readers can map it and touch only the
 * compilation units that they need. */
#include "lib/store/images.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/store/layout.h"
#include "lib/symbols/elf_image.h"

#define BINARY_FILE "binary"
#define USER_FILE "user"

static uint64_t file_bytes(int folder_fd, const char *name) {
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    return MAX((uint64_t)status.st_size, (uint64_t)status.st_blocks * 512);
}

/* Copies under way lie in images/ at their full size, and sort first, so one that is renamed
 * meanwhile may count twice but is never missed. That keeps the quota without a lock. */
static bool check_quota(int images_fd, uint64_t quota_bytes, GError **error) {
    g_autoptr(GPtrArray) names = folder_list(images_fd, ".", error);
    uint64_t bytes = 0;
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *binary = g_build_filename(name, BINARY_FILE, NULL);
        bytes += file_bytes(images_fd, g_str_has_prefix(name, TEMPORARY_PREFIX) ? name : binary);
    }
    return names && (bytes <= quota_bytes ||
                     FAIL(error, ERROR_NO_SPACE,
                          "kept binaries would pass their share of the store; raise max-size"));
}

static bool copy_verified(int from_fd, off_t size, int to_fd, const ImageId *id, GError **error) {
    g_autoptr(ElfImage) original = elf_image_open(from_fd, error);
    if (!original)
        return false;
    for (off_t at = 0; at < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(sendfile(to_fd, from_fd, &at, (size_t)(size - at)));
        if (n < 0)
            return FAIL_ERRNO(error, "cannot copy the binary");
        if (n == 0)
            return FAIL(error, ERROR_CHANGED, "the binary was cut short while it was copied");
    }
    g_autoptr(ElfImage) copy = elf_image_open(to_fd, error);
    bool has_id;
    if (!copy || !elf_image_unchanged(original, error) ||
        !elf_image_has_id(copy, id, &has_id, error))
        return false;
    return has_id || FAIL(error, ERROR_CHANGED, "the binary is no longer the one that was sampled");
}

bool store_binary_keep(int store_fd, const ImageId *id, int fd, uid_t user, uint64_t quota_bytes,
                       GError **error) {
    auto_fd int kept_fd = store_binary_open(store_fd, id);
    if (kept_fd >= 0)
        return true;
    auto_fd int folder_fd = store_image_folder(store_fd, id, error);
    if (folder_fd < 0)
        return false;
    auto_fd int images_fd = folder_open(store_fd, STORE_IMAGES);
    struct stat status;
    if (images_fd < 0 || fstat(fd, &status) < 0)
        return FAIL_ERRNO(error, "cannot copy the binary");
    if ((uint64_t)status.st_size > quota_bytes)
        return FAIL(error, ERROR_NO_SPACE,
                    "the binary is larger than the store's share for copies; raise max-size");

    g_auto(PendingFile) file = PENDING_FILE_INIT;
    if (!pending_file_create(&file, images_fd, STORE_FILE_MODE, error))
        return false;
    if (ftruncate(file.fd, status.st_size) < 0)
        return FAIL_ERRNO(error, "cannot copy the binary");
    g_autofree char *line = g_strdup_printf("%u\n", user);
    g_autofree char *name = g_build_filename(image_id_text(id).text, BINARY_FILE, NULL);
    return check_quota(images_fd, quota_bytes, error) &&
           copy_verified(fd, status.st_size, file.fd, id, error) &&
           file_publish(folder_fd, USER_FILE, line, strlen(line), STORE_FILE_MODE, error) &&
           pending_file_publish(&file, name, error) &&
           (fsync(folder_fd) == 0 || FAIL_ERRNO(error, "cannot sync the folder of %s", name));
}

int store_binary_open(int store_fd, const ImageId *id) {
    return store_image_file(store_fd, id, BINARY_FILE);
}

bool store_binary_charge(int store_fd, const ImageId *id, uid_t *user, uint64_t *bytes) {
    auto_fd int binary_fd = store_binary_open(store_fd, id);
    auto_fd int user_fd = store_image_file(store_fd, id, USER_FILE);
    g_autofree char *line = user_fd >= 0 ? fd_read_all(user_fd, 16, NULL) : NULL;
    struct stat status;
    guint64 number;
    if (!line || fstat(binary_fd, &status) < 0 ||
        !g_ascii_string_to_unsigned(g_strchomp(line), 10, 0, UINT32_MAX, &number, NULL))
        return false;
    *user = (uid_t)number;
    *bytes = (uint64_t)status.st_blocks * 512;
    return true;
}
