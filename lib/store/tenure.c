#include "lib/store/tenure.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/store/layout.h"

static bool create_layout(const Tenure *tenure, GError **error) {
    if (layout_create(tenure->fd, error) &&
        (!tenure->is_recording || layout_mark_recording(tenure->fd, error)))
        return true;
    g_prefix_error(error, "%s: ", tenure->path);
    return false;
}

bool tenure_begin(Tenure *tenure, int fd, const char *path, GError **error) {
    *tenure = (Tenure){.fd = fd, .lock_fd = -1, .path = g_strdup(path)};
    return (layout_is_blank(fd) || layout_check(fd, path, error)) &&
           (tenure->lock_fd = layout_lock(fd, path, error)) >= 0 && create_layout(tenure, error);
}

void tenure_end(Tenure *tenure) {
    fd_clear(&tenure->lock_fd);
    g_clear_pointer(&tenure->path, g_free);
}

static bool move_to_path(Tenure *tenure, GError **error) {
    const char *path = tenure->path;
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
    __attribute__((cleanup(tenure_end))) Tenure new;
    if (!tenure_begin(&new, fd, path, error))
        return false;
    if (dup3(fd, tenure->fd, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot open the store %s", path);
    fd_clear(&tenure->lock_fd);
    tenure->lock_fd = g_steal_fd(&new.lock_fd);
    return true;
}

static bool renew_lock(Tenure *tenure, GError **error) {
    if (fd_is_at(tenure->lock_fd, tenure->fd, STORE_LOCK_FILE))
        return true;
    int lock_fd = layout_lock(tenure->fd, tenure->path, error);
    if (lock_fd < 0)
        return false;
    fd_clear(&tenure->lock_fd);
    tenure->lock_fd = lock_fd;
    return true;
}

static bool renew_layout(Tenure *tenure, GError **error) {
    static const char *const folders[] = {".", STORE_JOURNAL, STORE_EPOCHS, STORE_IMAGES,
                                          STORE_MARKS};
    bool is_whole = true;
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        if (faccessat(tenure->fd, folders[i], R_OK | W_OK | X_OK, AT_EACCESS) == 0)
            continue;
        if (errno != ENOENT)
            return FAIL(error, ERROR_DENIED, "cannot write to %s/%s: %s", tenure->path,
                        i ? folders[i] : "", g_strerror(errno));
        is_whole = false;
    }
    g_autoptr(GError) problem = NULL;
    if (!layout_check(tenure->fd, tenure->path, &problem)) {
        if (!error_is(problem, ERROR_FAILED)) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        is_whole = false;
    }
    return is_whole || create_layout(tenure, error);
}

bool tenure_renew(Tenure *tenure, bool *moved, GError **error) {
    tenure->is_recording |= faccessat(tenure->fd, STORE_RECORDING_FILE, F_OK, AT_EACCESS) == 0;
    struct stat status;
    if (tenure->is_recording && fstat(tenure->fd, &status) == 0 && status.st_nlink == 0)
        return FAIL(error, ERROR_NOT_FOUND, "the store was removed during the recording");
    if (!tenure->is_recording && !fd_is_at(tenure->fd, AT_FDCWD, tenure->path)) {
        if (!move_to_path(tenure, error))
            return false;
        *moved = true;
    }
    return renew_lock(tenure, error) && renew_layout(tenure, error);
}
