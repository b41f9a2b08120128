#include "tests/faults/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"

#define WRAPPED(type, name, ...)     \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

static struct {
    Fault fault;
    unsigned calls, chosen;
    int error_number;
    bool failing;
    /* All by inode. */
    GHashTable *unsynced;  /* files with bytes that are not synced */
    GHashTable *new_names; /* from a file to the folder, not synced since, where it got its name */
    GHashTable *published; /* those of the folders that had a finished piece renamed in */
    char *hazard;
} disk;

void disk_arm(Fault fault, unsigned call, int error_number) {
    disk.fault = fault;
    disk.calls = 0;
    disk.chosen = call;
    disk.error_number = error_number;
    disk.unsynced = g_hash_table_new(NULL, NULL);
    disk.new_names = g_hash_table_new(NULL, NULL);
    disk.published = g_hash_table_new(NULL, NULL);
}

void disk_heal(void) {
    disk.failing = false;
}

unsigned disk_calls(void) {
    return disk.calls;
}

bool disk_has_unsynced(void) {
    return g_hash_table_size(disk.unsynced) + g_hash_table_size(disk.new_names) > 0;
}

const char *disk_hazard(void) {
    return disk.hazard;
}

static bool fails(void) {
    bool chosen = ++disk.calls == disk.chosen;
    if (chosen && disk.fault == FAULT_KILL)
        raise(SIGKILL);
    disk.failing |= chosen && disk.fault == FAULT_LASTING;
    if (chosen || disk.failing)
        errno = disk.error_number;
    return chosen || disk.failing;
}

static void *inode_of(int fd, const char *name) {
    struct stat status;
    return fstatat(fd, name, &status, AT_EMPTY_PATH) == 0 ? GSIZE_TO_POINTER(status.st_ino) : NULL;
}

static void note_change(int fd) {
    if (disk.unsynced)
        g_hash_table_add(disk.unsynced, inode_of(fd, ""));
}

static void note_name(int folder_fd, const char *name) {
    if (disk.unsynced)
        g_hash_table_insert(disk.new_names, inode_of(folder_fd, name), inode_of(folder_fd, ""));
}

static gboolean is_in(void *file, void *folder, void *inode) {
    (void)file;
    return folder == inode;
}

static void note_sync(void *inode) {
    if (disk.unsynced) {
        g_hash_table_remove(disk.unsynced, inode);
        g_hash_table_foreach_remove(disk.new_names, is_in, inode);
        g_hash_table_remove(disk.published, inode);
    }
}

static void note_hazard(const char *what, const char *name) {
    if (!disk.hazard)
        disk.hazard = g_strdup_printf("%s %s", name, what);
}

static bool is_temporary(const char *name) {
    return strstr(name, TEMPORARY_PREFIX) != NULL;
}

static bool tree_is_synced(int fd, const char *name) {
    auto_fd int folder_fd = folder_open(fd, name);
    g_autoptr(GPtrArray) names = folder_fd >= 0 ? folder_list(folder_fd, ".", NULL) : NULL;
    for (guint i = 0; names && i < names->len; i++)
        if (!tree_is_synced(folder_fd, names->pdata[i]) ||
            g_hash_table_contains(disk.new_names, inode_of(folder_fd, names->pdata[i])))
            return false;
    return !g_hash_table_contains(disk.unsynced, inode_of(fd, name));
}

static void note_removal(const char *name) {
    if (disk.unsynced && !is_temporary(name) && g_hash_table_size(disk.published) > 0)
        note_hazard("is removed before what replaces it is synced", name);
}

WRAPPED(ssize_t, write, int fd, const void *data, size_t size) {
    if (disk.calls + 1 == disk.chosen && __real_write(fd, data, size / 2) < 0)
        return -1;
    note_change(fd);
    return fails() ? -1 : __real_write(fd, data, size);
}

/* These two only keep account of room. */
WRAPPED(ssize_t, pwrite, int fd, const void *data, size_t size, off_t offset) {
    return fails() ? -1 : __real_pwrite(fd, data, size, offset);
}

WRAPPED(int, posix_fallocate, int fd, off_t offset, off_t size) {
    return fails() ? errno : __real_posix_fallocate(fd, offset, size);
}

/* Neither waits for the disk: what it would hold is followed here. */
WRAPPED(int, fsync, int fd) {
    if (fails())
        return -1;
    note_sync(inode_of(fd, ""));
    return 0;
}

WRAPPED(int, fdatasync, int fd) {
    return __wrap_fsync(fd);
}

WRAPPED(int, ftruncate, int fd, off_t size) {
    return fails() ? -1 : __real_ftruncate(fd, size);
}

WRAPPED(int, openat, int fd, const char *name, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    bool creates = (flags & O_CREAT) && !inode_of(fd, name);
    if (creates && fails())
        return -1;
    int result = __real_openat(fd, name, flags, mode);
    if (creates && result >= 0 && !g_str_equal(name, STORE_QUOTA_FILE))
        note_name(fd, name);
    return result;
}

WRAPPED(int, mkdirat, int fd, const char *name, mode_t mode) {
    bool creates = !inode_of(fd, name);
    if (creates && fails())
        return -1;
    int result = __real_mkdirat(fd, name, mode);
    if (result == 0)
        note_name(fd, name);
    return result;
}

WRAPPED(int, linkat, int from_fd, const char *from, int to_fd, const char *to, int flags) {
    if (fails() || __real_linkat(from_fd, from, to_fd, to, flags) < 0)
        return -1;
    note_name(to_fd, to);
    return 0;
}

WRAPPED(int, renameat, int from_fd, const char *from, int to_fd, const char *to) {
    if (fails())
        return -1;
    if (is_temporary(to)) {
        note_removal(from);
    } else if (disk.unsynced) {
        if (!tree_is_synced(from_fd, from))
            note_hazard("is published before it is synced", to);
        g_hash_table_insert(disk.new_names, inode_of(from_fd, from), inode_of(to_fd, ""));
        g_hash_table_add(disk.published, inode_of(to_fd, ""));
    }
    return __real_renameat(from_fd, from, to_fd, to);
}

WRAPPED(int, unlinkat, int fd, const char *name, int flags) {
    void *inode = inode_of(fd, name);
    if (inode && fails())
        return -1;
    if (inode && disk.unsynced) {
        note_removal(name);
        note_sync(inode);
        g_hash_table_remove(disk.new_names, inode);
    }
    return __real_unlinkat(fd, name, flags);
}
