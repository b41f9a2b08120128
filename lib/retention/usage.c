#include "lib/retention/usage.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"
#include "lib/store/images.h"

typedef struct {
    uint64_t all, new; /* `new` leaves out what an earlier link has counted */
    uint64_t length;
} Size;

/* Some file systems allocate late, and until then report fewer blocks than they will take. */
static uint64_t allocated(const struct stat *status) {
    uint64_t length = S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0;
    return MAX((uint64_t)status->st_blocks * 512, length);
}

static uint64_t own_bytes(int folder_fd, const char *name) {
    struct stat status;
    return fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? allocated(&status) : 0;
}

/* With no `inodes`, every link counts. */
static Size measure(int parent_fd, const char *name, GHashTable *inodes) {
    struct stat status;
    if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return (Size){0};
    bool is_folder = S_ISDIR(status.st_mode);
    bool is_new = is_folder || status.st_nlink == 1 || !inodes ||
                  g_hash_table_add(inodes, g_memdup2(&(uint64_t){status.st_ino}, 8));
    Size size = {allocated(&status), is_new ? allocated(&status) : 0,
                 is_folder ? 0 : (uint64_t)status.st_size};
    auto_fd int fd = is_folder ? folder_open(parent_fd, name) : -1;
    g_autoptr(GPtrArray) names = fd >= 0 ? folder_list(fd, ".", NULL) : NULL;
    for (guint i = 0; names && i < names->len; i++) {
        Size inner = measure(fd, names->pdata[i], inodes);
        size.all += inner.all;
        size.new += inner.new;
    }
    return size;
}

ImagesUsage usage_of_images(int store_fd) {
    ImagesUsage usage = {.bytes = own_bytes(store_fd, STORE_IMAGES)};
    auto_fd int fd = folder_open(store_fd, STORE_IMAGES);
    g_autoptr(GPtrArray) names = fd >= 0 ? folder_list(fd, ".", NULL) : NULL;
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *binary = g_build_filename(names->pdata[i], IMAGE_BINARY_FILE, NULL);
        uint64_t bytes = measure(fd, names->pdata[i], NULL).all;
        bool is_unfinished = g_str_has_prefix(names->pdata[i], TEMPORARY_PREFIX);
        usage.bytes += bytes;
        usage.binaries_bytes += is_unfinished ? 0 : MIN(own_bytes(fd, binary), bytes);
        usage.n += !is_unfinished;
    }
    return usage;
}

/* All that is in the folder but for the names in `skipped`. */
static uint64_t measure_rest(int fd, GHashTable *skipped, GHashTable *inodes) {
    uint64_t bytes = own_bytes(fd, ".");
    g_autoptr(GPtrArray) names = folder_list(fd, ".", NULL);
    for (guint i = 0; names && i < names->len; i++)
        if (!g_hash_table_contains(skipped, names->pdata[i]))
            bytes += measure(fd, names->pdata[i], inodes).new;
    return bytes;
}

void usage_measure(DiskUsage *usage, const Store *store) {
    usage_clear(usage);
    usage->lengths = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    usage->parts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    usage->unsaved = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GHashTable) inodes = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GHashTable) measured = g_hash_table_new(g_str_hash, g_str_equal);
    usage->bytes = usage->saved_bytes = measure(store->fd, STORE_SAVED, inodes).new;
    for (guint i = 0; i < store->parts->len; i++) {
        const char *name = part_epoch_name(store->parts->pdata[i]);
        Size size = {part_disk_bytes(store->parts->pdata[i]), 0, 0};
        if (name) {
            size = measure(store->epochs_fd, name, inodes);
            g_hash_table_add(measured, (char *)name);
        }
        g_array_append_val(usage->parts, size.all);
        g_array_append_val(usage->lengths, size.length);
        g_array_append_val(usage->unsaved, size.new);
        usage->bytes += size.new;
    }
    usage->bytes += measure_rest(store->epochs_fd, measured, inodes);

    g_hash_table_remove_all(measured);
    g_hash_table_add(measured, (char *)STORE_SAVED);
    g_hash_table_add(measured, (char *)STORE_EPOCHS);
    g_hash_table_add(measured, (char *)STORE_IMAGES);
    usage->bytes += measure_rest(store->fd, measured, inodes);
}

void usage_clear(DiskUsage *usage) {
    g_clear_pointer(&usage->parts, g_array_unref);
    g_clear_pointer(&usage->lengths, g_array_unref);
    g_clear_pointer(&usage->unsaved, g_array_unref);
}
