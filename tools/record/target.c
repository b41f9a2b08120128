#include "tools/record/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/config_file.h"
#include "lib/base/files.h"
#include "lib/format/layout.h"

static int open_unless_link(const char *path) {
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* `fd` is what open_unless_link() has just returned. */
static bool check_recording(int fd, const char *path, GError **error) {
    if (fd < 0 && errno != ENOTDIR && errno != ELOOP)
        return FAIL_ERRNO(error, "cannot open %s", path);
    return (fd >= 0 && layout_is_recording(fd)) ||
           FAIL(error, ERROR_FAILED,
                "%s was not made by `everprof record`, which leaves it alone; move it away, or "
                "choose another --store",
                path);
}

static bool lock_old(Target *target, GError **error) {
    auto_fd int fd = open_unless_link(target->old);
    if (fd < 0 && errno == ENOENT)
        return true;
    if (check_recording(fd, target->old, error))
        target->old_lock = layout_lock(fd, target->old, error);
    return target->old_lock >= 0;
}

static bool stage(Target *target, GError **error) {
    g_autofree char *parent = g_path_get_dirname(target->store);
    g_free(target->folder);
    target->folder = g_strconcat(target->store, ".new-XXXXXX", NULL);
    target->staged = g_mkdir_with_parents(parent, 0777) == 0 &&
                     g_mkdtemp_full(target->folder, STORE_FOLDER_MODE) != NULL;
    return target->staged ||
           FAIL(error, ERROR_FAILED, "cannot make a store in %s: %s; choose another --store",
                parent, g_strerror(errno));
}

bool target_prepare(Target *target, const char *path, bool append, GError **error) {
    if (!*path)
        return FAIL(error, ERROR_USAGE, "--store is empty");
    if (!path_check_expanded(path, error))
        return false;
    target->store = realpath(path, NULL);
    if (!target->store)
        target->store = g_canonicalize_filename(path, NULL);
    target->old = g_strconcat(target->store, ".old", NULL);
    target->folder = g_strdup(target->store);

    auto_fd int fd = open_unless_link(target->store);
    if (fd < 0 && errno == ENOENT)
        return stage(target, error);
    if (fd >= 0 && !layout_is_recording(fd) && layout_is_blank(fd))
        return true;
    if (!check_recording(fd, target->store, error))
        return false;
    if (append)
        return true;
    target->store_lock = layout_lock(fd, target->store, error);
    return target->store_lock >= 0 && lock_old(target, error) && stage(target, error);
}

static bool move(const char *from, const char *to, GError **error) {
    return rename(from, to) == 0 || FAIL_ERRNO(error, "cannot move %s to %s", from, to);
}

/* The oldest run is renamed before it is deleted, so that STORE.old is never half a store. */
static bool retire_store(const Target *target, const char *discarded, GError **error) {
    if (target->old_lock >= 0 && !move(target->old, discarded, error))
        return false;
    if (target->store_lock < 0 || move(target->store, target->old, error))
        return true;
    if (target->old_lock >= 0)
        move(discarded, target->old, NULL);
    return false;
}

bool target_commit(Target *target, GError **error) {
    if (!target->staged)
        return true;
    target->staged = false;
    g_autofree char *discarded = g_strconcat(target->folder, ".discarded", NULL);
    if (!retire_store(target, discarded, error) || !move(target->folder, target->store, error))
        return false;
    g_free(target->folder);
    target->folder = g_strdup(target->store);
    fd_clear(&target->store_lock);
    fd_clear(&target->old_lock);
    return tree_remove(AT_FDCWD, discarded, error);
}

void target_clear(Target *target) {
    if (target->staged)
        tree_remove(AT_FDCWD, target->folder, NULL);
    fd_clear(&target->store_lock);
    fd_clear(&target->old_lock);
    g_free(target->store);
    g_free(target->old);
    g_free(target->folder);
}
