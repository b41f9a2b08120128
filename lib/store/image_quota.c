#include "lib/store/image_quota.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/format/layout.h"
#include "lib/store/images.h"

bool image_quota_lock(ImageQuota *quota, int store_fd, bool create, GError **error) {
    /* Only its owner can open the file, so that a reader of the store cannot hold the lock. */
    int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT : 0);
    *quota =
        (ImageQuota){.store_fd = store_fd, .fd = openat(store_fd, STORE_QUOTA_FILE, flags, 0600)};
    if (quota->fd < 0 && errno == ENOENT && !create) {
        quota->left =
            (Allowance){.bytes = INT64_MAX, .names_bytes = INT64_MAX, .images = INT64_MAX};
        return true;
    }
    if (quota->fd < 0 || TEMP_FAILURE_RETRY(flock(quota->fd, LOCK_EX)) < 0) {
        fd_clear(&quota->fd);
        return FAIL_ERRNO(error, "cannot lock the store's images");
    }
    if (fd_read_at(quota->fd, &quota->left, sizeof quota->left, 0))
        return true;
    quota->left = (Allowance){0};
    if (create)
        return true;
    /* The disk was too full for retention to write the quota. */
    fd_clear(&quota->fd);
    errno = ENOSPC;
    return FAIL_ERRNO(error, "cannot write " STORE_QUOTA_FILE);
}

static bool image_quota_write(const ImageQuota *quota) {
    Allowance left = quota->left;
    return quota->fd < 0 || pwrite(quota->fd, &left, sizeof left, 0) == sizeof left;
}

void image_quota_unlock(ImageQuota *quota) {
    image_quota_write(quota);
    fd_clear(&quota->fd);
}

bool image_quota_peek(int store_fd, Allowance *left) {
    auto_fd int fd = file_open_regular(store_fd, STORE_QUOTA_FILE);
    return fd >= 0 && fd_read_at(fd, left, sizeof *left, 0);
}

static uint64_t in_blocks(uint64_t size, uint64_t block_bytes) {
    return (size + block_bytes - 1) / block_bytes * block_bytes;
}

/* A new folder takes a block, and may make images/ grow by one. */
static uint64_t bytes_taken(uint64_t size, bool is_new, uint64_t block_bytes) {
    return in_blocks(size, block_bytes) + (is_new ? 2 * block_bytes : 0);
}

QuotaLack image_quota_lack(const ImageQuota *quota, const ImageId *id, uint64_t size) {
    g_autofree char *folder = g_build_filename(STORE_IMAGES, image_id_text(id).text, NULL);
    bool is_new = faccessat(quota->store_fd, folder, F_OK, AT_EACCESS) < 0;
    uint64_t bytes = bytes_taken(size, is_new, layout_block_bytes(quota->store_fd));
    return (QuotaLack){bytes - MIN(bytes, MIN(quota->left.bytes, quota->left.names_bytes)),
                       is_new && quota->left.images == 0};
}

void store_probe_disk(int store_fd) {
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    image_quota_lock(&quota, store_fd, false, NULL);
    image_quota_unlock(&quota);
    if (futimens(store_fd, NULL) == 0)
        fsync(store_fd);
}

static bool take(ImageQuota *quota, uint64_t bytes, bool is_binary, bool is_new, GError **error) {
    Allowance *left = &quota->left;
    if (is_new && left->images == 0) {
        left->refused_images++;
        return FAIL(error, ERROR_TOO_MANY, "the store has the most images that it may, %u",
                    STORE_IMAGES_MAX);
    }
    if (bytes > left->bytes || (!is_binary && bytes > left->names_bytes)) {
        ++*(is_binary ? &left->refused_binaries : &left->refused_names);
        return FAIL(error, ERROR_OVER_QUOTA, "the store has no room for it; raise max-size");
    }
    left->bytes -= bytes;
    left->names_bytes -= is_binary ? 0 : bytes;
    left->images -= is_new;
    return image_quota_write(quota) || FAIL_ERRNO(error, "cannot write " STORE_QUOTA_FILE);
}

static void give_back(ImageQuota *quota, uint64_t bytes, bool is_binary) {
    quota->left.bytes += bytes;
    quota->left.names_bytes += is_binary ? 0 : bytes;
}

static bool allocate(ImageFile *file, uint64_t size, GError **error) {
    if (!pending_file_create(&file->pending, file->images_fd, STORE_FILE_MODE, error))
        return false;
    errno = size > 0 ? posix_fallocate(file->pending.fd, 0, (off_t)size) : 0;
    return errno == 0 || FAIL_ERRNO(error, "cannot write the files of an image");
}

bool image_file_create(ImageFile *file, ImageQuota *quota, const ImageId *id, uint64_t size,
                       bool is_binary, GError **error) {
    file->store_fd = quota->store_fd;
    file->id = *id;
    file->is_binary = is_binary;
    file->images_fd = folder_ensure(quota->store_fd, STORE_IMAGES, STORE_FOLDER_MODE, error);
    if (file->images_fd < 0)
        return false;
    ImageIdText name = image_id_text(id);
    bool is_new = utimensat(file->images_fd, name.text, NULL, 0) < 0;
    uint64_t block_bytes = layout_block_bytes(quota->store_fd);
    uint64_t bytes = bytes_taken(size, is_new, block_bytes);
    Allowance before = quota->left;
    if (!take(quota, bytes, is_binary, is_new, error))
        return false;
    if (mkdirat(file->images_fd, name.text, STORE_FOLDER_MODE) < 0 && errno != EEXIST) {
        quota->left = before;
        return FAIL_ERRNO(error, "cannot make the folder %s", name.text);
    }
    if (allocate(file, size, error))
        return true;
    pending_file_discard(&file->pending);
    give_back(quota, in_blocks(size, block_bytes), is_binary);
    return false;
}

static bool swap_in(ImageFile *file, const char *path, GError **error) {
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    if (!image_quota_lock(&quota, file->store_fd, false, error))
        return false;
    uint64_t freed_bytes = tree_allocated_bytes(file->images_fd, path);
    if (renameat(file->images_fd, file->pending.name, file->images_fd, path) < 0)
        return FAIL_ERRNO(error, "cannot write %s", path);
    fd_clear(&file->pending.fd);
    give_back(&quota, freed_bytes, file->is_binary);
    return true;
}

/* Only an index must outlast a crash, since samples refer to it and its file may be gone by then.
 * It is an image's first file, so its folder is synced with it. Unwind data that a crash takes is
 * made again, and a binary is synced with what was saved just before it. */
static bool sync_folders(const ImageFile *file, const char *folder, const char *name) {
    bool is_index = g_str_equal(name, IMAGE_INDEX_FILE);
    if (!is_index && !file->is_binary)
        return true;
    auto_fd int folder_fd = folder_open(file->images_fd, folder);
    return folder_fd >= 0 && fsync(folder_fd) == 0 && (!is_index || fsync(file->images_fd) == 0);
}

bool image_file_publish(ImageFile *file, const char *name, GError **error) {
    ImageIdText folder = image_id_text(&file->id);
    g_autofree char *path = g_build_filename(folder.text, name, NULL);
    if (fsync(file->pending.fd) < 0)
        return FAIL_ERRNO(error, "cannot write %s", path);
    if (!swap_in(file, path, error))
        return false;
    return sync_folders(file, folder.text, name) ||
           FAIL_ERRNO(error, "cannot sync the folder of %s", path);
}

void image_file_discard(ImageFile *file) {
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    if (file->pending.fd >= 0 && image_quota_lock(&quota, file->store_fd, false, NULL))
        give_back(&quota, tree_allocated_bytes(file->images_fd, file->pending.name),
                  file->is_binary);
    pending_file_discard(&file->pending);
    fd_clear(&file->images_fd);
}

bool image_file_save(int store_fd, const ImageId *id, const char *name, const void *data,
                     size_t size, GError **error) {
    g_auto(ImageFile) file = IMAGE_FILE_INIT;
    {
        g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
        if (!image_quota_lock(&quota, store_fd, false, error) ||
            !image_file_create(&file, &quota, id, size, false, error))
            return false;
    }
    return (fd_write_all(file.pending.fd, data, size) ||
            FAIL_ERRNO(error, "cannot write an image's %s", name)) &&
           image_file_publish(&file, name, error);
}
