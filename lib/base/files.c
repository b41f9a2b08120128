#include "lib/base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

void fd_clear(int *fd) {
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool fd_read_at(int fd, void *buffer, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(
            pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done)));
        if (n == 0)
            errno = ENODATA;
        if (n <= 0)
            return false;
        done += (size_t)n;
    }
    return true;
}

bool fd_write_all(int fd, const void *buffer, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)buffer + done, size - done));
        if (n < 0)
            return false;
        done += (size_t)n;
    }
    return true;
}

char *fd_read_all(int fd, size_t limit, size_t *size) {
    size_t used = 0, capacity = 4096;
    char *text = g_malloc(capacity);
    ssize_t n;
    while ((n = TEMP_FAILURE_RETRY(read(fd, text + used, capacity - used - 1))) > 0) {
        used += (size_t)n;
        if (used > limit) {
            errno = EFBIG;
            break;
        }
        if (capacity - used < 2048)
            text = g_realloc(text, capacity *= 2);
    }
    if (n != 0) {
        g_free(text);
        return NULL;
    }
    text[used] = '\0';
    if (size)
        *size = used;
    return text;
}

int file_open_regular(int folder_fd, const char *name) {
    auto_fd int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
        return -1;
    }
    return g_steal_fd(&fd);
}

bool fd_is_at(int fd, int folder_fd, const char *path) {
    struct stat held, named;
    if (fstat(fd, &held) < 0)
        return false;
    if (fstatat(folder_fd, path, &named, 0) < 0)
        return errno != ENOENT && errno != ENOTDIR && held.st_nlink > 0;
    return held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

bool pending_file_create(PendingFile *file, int folder_fd, mode_t mode, GError **error) {
    file->folder_fd = folder_fd;
    /* The pid keeps apart processes that were forked with one random state. */
    g_snprintf(file->name, sizeof file->name, TEMPORARY_PREFIX "%x-%08x", getpid(), g_random_int());
    file->fd = openat(folder_fd, file->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return file->fd >= 0 || FAIL_ERRNO(error, "cannot create a file");
}

bool pending_file_publish(PendingFile *file, const char *name, GError **error) {
    if (fsync(file->fd) < 0 || renameat(file->folder_fd, file->name, file->folder_fd, name) < 0)
        return FAIL_ERRNO(error, "cannot write %s", name);
    fd_clear(&file->fd);
    return fsync(file->folder_fd) == 0 || FAIL_ERRNO(error, "cannot sync the folder of %s", name);
}

void pending_file_discard(PendingFile *file) {
    if (file->fd >= 0)
        unlinkat(file->folder_fd, file->name, 0);
    fd_clear(&file->fd);
}

bool file_publish(int folder_fd, const char *name, const void *data, size_t size, mode_t mode,
                  GError **error) {
    g_auto(PendingFile) file = PENDING_FILE_INIT;
    if (!pending_file_create(&file, folder_fd, mode, error))
        return false;
    if (!fd_write_all(file.fd, data, size))
        return FAIL_ERRNO(error, "cannot write %s", name);
    return pending_file_publish(&file, name, error);
}

int folder_open(int parent_fd, const char *name) {
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int folder_ensure(int parent_fd, const char *name, mode_t mode, GError **error) {
    bool there = mkdirat(parent_fd, name, mode) == 0 ? fsync(parent_fd) == 0 : errno == EEXIST;
    int fd = there ? folder_open(parent_fd, name) : -1;
    if (fd < 0)
        error_set_errno(error, "cannot make the folder %s", name);
    return fd;
}

GPtrArray *folder_list(int parent_fd, const char *name, GError **error) {
    struct dirent **entries;
    int n = scandirat(parent_fd, name, &entries, NULL, NULL);
    if (n < 0) {
        error_set_errno(error, "cannot list %s", name);
        return NULL;
    }
    GPtrArray *names = g_ptr_array_new_full((guint)n, g_free);
    for (int i = 0; i < n; i++) {
        const char *entry = entries[i]->d_name;
        if (!g_str_equal(entry, ".") && !g_str_equal(entry, ".."))
            g_ptr_array_add(names, g_strdup(entry));
        free(entries[i]);
    }
    free(entries);
    g_ptr_array_sort(names, text_compare_at);
    return names;
}

char *folder_unused_name(int folder_fd, const char *stem, const char *suffix) {
    char *name = g_strconcat(stem, suffix, NULL);
    struct stat status;
    for (unsigned n = 2; fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0; n++) {
        g_free(name);
        name = g_strdup_printf("%s+%u%s", stem, n, suffix);
    }
    return name;
}

static int subfolder_open(int parent_fd, const char *name) {
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool tree_remove(int parent_fd, const char *name, GError **error) {
    auto_fd int fd = subfolder_open(parent_fd, name);
    if (fd >= 0) {
        g_autoptr(GPtrArray) names = folder_list(fd, ".", error);
        if (!names)
            return false;
        for (guint i = 0; i < names->len; i++)
            if (!tree_remove(fd, names->pdata[i], error))
                return false;
    }
    return unlinkat(parent_fd, name, fd >= 0 ? AT_REMOVEDIR : 0) == 0 || errno == ENOENT ||
           FAIL_ERRNO(error, "cannot remove %s", name);
}

uint64_t tree_allocated_bytes(int parent_fd, const char *name) {
    struct stat status;
    if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    uint64_t bytes = (uint64_t)status.st_blocks * 512;
    auto_fd int fd = S_ISDIR(status.st_mode) ? subfolder_open(parent_fd, name) : -1;
    g_autoptr(GPtrArray) names = fd >= 0 ? folder_list(fd, ".", NULL) : NULL;
    for (guint i = 0; names && i < names->len; i++)
        bytes += tree_allocated_bytes(fd, names->pdata[i]);
    return bytes;
}
