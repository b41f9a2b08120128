#include "lib/store/store_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"

static bool create_layout(const StoreLock *lock, GError **error) {
    if (layout_create(lock->fd, error) &&
        (!lock->is_recording || layout_mark_recording(lock->fd, error)))
        return true;
    g_prefix_error(error, "%s: ", lock->path);
    return false;
}

bool store_lock_begin(StoreLock *lock, int fd, const char *path, GError **error) {
    *lock = (StoreLock){.fd = fd, .lock_fd = -1, .path = g_strdup(path)};
    return (layout_is_blank(fd) || layout_check(fd, path, error)) &&
           (lock->lock_fd = layout_lock(fd, path, error)) >= 0 && create_layout(lock, error);
}

void store_lock_end(StoreLock *lock) {
    fd_clear(&lock->lock_fd);
    g_clear_pointer(&lock->path, g_free);
}

static bool move_to_path(StoreLock *lock, GError **error) {
    const char *path = lock->path;
    auto_fd int fd =
        mkdir(path, STORE_FOLDER_MODE) == 0 || errno == EEXIST ? folder_open(AT_FDCWD, path) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return FAIL(error, ERROR_DENIED,
                    "the store %s was removed or moved, and cannot be made again: %s; make that "
                    "folder for user %u, or restart the daemon",
                    path, g_strerror(errno), geteuid());
    if (status.st_uid != geteuid())
        return FAIL(error, ERROR_DENIED,
                    "the store %s was replaced by a folder of user %u; run `chown -R %u:%u %s`",
                    path, status.st_uid, geteuid(), getegid(), path);
    __attribute__((cleanup(store_lock_end))) StoreLock new;
    if (!store_lock_begin(&new, fd, path, error))
        return false;
    if (dup3(fd, lock->fd, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot open the store %s", path);
    fd_clear(&lock->lock_fd);
    lock->lock_fd = g_steal_fd(&new.lock_fd);
    return true;
}

static bool renew_lock(StoreLock *lock, GError **error) {
    if (fd_is_at(lock->lock_fd, lock->fd, STORE_LOCK_FILE))
        return true;
    int lock_fd = layout_lock(lock->fd, lock->path, error);
    if (lock_fd < 0)
        return false;
    fd_clear(&lock->lock_fd);
    lock->lock_fd = lock_fd;
    return true;
}

static bool renew_layout(StoreLock *lock, GError **error) {
    static const char *const folders[] = {".", STORE_JOURNAL, STORE_EPOCHS, STORE_IMAGES,
                                          STORE_MARKS};
    bool is_whole = true;
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        if (faccessat(lock->fd, folders[i], R_OK | W_OK | X_OK, AT_EACCESS) == 0)
            continue;
        if (errno != ENOENT)
            return FAIL(error, ERROR_DENIED, "cannot write to %s/%s: %s", lock->path,
                        i ? folders[i] : "", g_strerror(errno));
        is_whole = false;
    }
    g_autoptr(GError) problem = NULL;
    if (!layout_check(lock->fd, lock->path, &problem)) {
        if (!error_is(problem, ERROR_FAILED)) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        is_whole = false;
    }
    return is_whole || create_layout(lock, error);
}

bool store_lock_renew(StoreLock *lock, bool *moved, GError **error) {
    lock->is_recording |= faccessat(lock->fd, STORE_RECORDING_FILE, F_OK, AT_EACCESS) == 0;
    struct stat status;
    if (lock->is_recording && fstat(lock->fd, &status) == 0 && status.st_nlink == 0)
        return FAIL(error, ERROR_NOT_FOUND, "the store was removed during the recording");
    if (!lock->is_recording && !fd_is_at(lock->fd, AT_FDCWD, lock->path)) {
        if (!move_to_path(lock, error))
            return false;
        *moved = true;
    }
    return renew_lock(lock, error) && renew_layout(lock, error);
}
