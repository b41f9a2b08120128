/* The broker's access to other users' processes and files. Any of it may hang on a dead mount. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

/* The folder stays that of one task, even if its number is reused. */
static int task_open(pid_t tid) {
    char path[32];
    g_snprintf(path, sizeof path, "/proc/%d", tid);
    return kernel_open(path, O_PATH | O_DIRECTORY);
}

static int own_task_open(void) {
    return kernel_open("/proc/self", O_PATH | O_DIRECTORY);
}

static uint64_t mount_namespace_of(int task_fd) {
    struct stat status;
    return fstatat(task_fd, "ns/mnt", &status, 0) == 0 ? status.st_ino : 0;
}

int privileged_open_maps(pid_t tid, ProcessFacts *facts) {
    auto_fd int task_fd = task_open(tid);
    if (task_fd < 0)
        return -1;
    facts->mount_namespace = mount_namespace_of(task_fd);
    if (readlinkat(task_fd, "exe", facts->program, sizeof facts->program - 1) < 0)
        facts->program[0] = '\0';
    return openat(task_fd, "maps", O_RDONLY | O_CLOEXEC);
}

/* On overlayfs and btrfs, stat's device is an anonymous one that differs from the mapping's. That
 * is let pass only for a file reached through the mapping's own process or mount namespace. */
static bool is_the_file(int path_fd, const MappedFile *file, bool same_view) {
    struct stat status;
    struct statfs system;
    if (fstat(path_fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_ino != file->inode)
        return false;
    return status.st_dev == file->device ||
           (same_view && major(status.st_dev) == 0 && fstatfs(path_fd, &system) == 0 &&
            system.f_type != TMPFS_MAGIC);
}

/* Nothing is opened for reading before it is known to be the regular file that was asked for:
 * opening a device can have effects. */
static int reopen(int path_fd) {
    char link[32];
    g_snprintf(link, sizeof link, "/proc/self/fd/%d", path_fd);
    return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* The kernel gives a mapping's path without symbolic links or "..", so neither is followed.
 * openat2 could see to that, but systemd's RestrictSUIDSGID denies it. */
int privileged_find_in_root(int task_fd, const char *path) {
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    int fd = openat(task_fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char **name = names; fd >= 0 && *name; name++) {
        if (**name == '\0')
            continue;
        auto_fd int parent_fd = fd;
        fd = g_str_equal(*name, "..") ? -1
                                      : openat(parent_fd, *name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd;
}

int privileged_open_jit_map(pid_t tid, pid_t number) {
    char path[32];
    g_snprintf(path, sizeof path, "/tmp/perf-%d.map", number);
    auto_fd int task_fd = tid ? task_open(tid) : own_task_open();
    auto_fd int path_fd = privileged_find_in_root(task_fd, path);
    struct statx status;
    if (path_fd < 0 || statx(path_fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_NLINK, &status) < 0)
        return -1;
    /* In a namespace of their own, users can mount here a file that they may not read. */
    bool has_one_name = status.stx_nlink == 1 && !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
    errno = EMEDIUMTYPE;
    return S_ISREG(status.stx_mode) && has_one_name ? reopen(path_fd) : -1;
}

/* Not every file with an ELF file inside may be handed over: a disk image has them too. */
static bool holds_code(int fd, const MappedFile *file, ElfMember *member) {
    char magic[SELFMAG];
    struct stat status;
    if (!fd_read_at(fd, magic, SELFMAG, 0) || fstat(fd, &status) < 0)
        return false;
    bool is_elf = memcmp(magic, ELFMAG, SELFMAG) == 0;
    if (!file->archive_offset)
        return is_elf;
    return (is_elf || memcmp(magic, "PK\3\4", SELFMAG) == 0 || (status.st_mode & S_IROTH)) &&
           elf_member_mapped_at(fd, file->archive_offset, file->end - file->start, member);
}

static bool is_jitdump(int fd) {
    char magic[4];
    return fd_read_at(fd, magic, sizeof magic, 0) && memcmp(magic, "DTiJ", sizeof magic) == 0;
}

typedef struct {
    const MappedFile *file;
    MountViews views;
    FileOrigin *origin;
    bool for_jitdump;
} Search;

/* Takes `path_fd`. */
static int open_found(const Search *search, int path_fd, bool same_view) {
    auto_fd int found = path_fd;
    FileOrigin *origin = search->origin;
    if (found < 0 || !is_the_file(found, search->file, same_view) ||
        !privileged_examine_mount(found, search->file, &search->views, origin->by_path,
                                  &origin->mount)) {
        errno = ENOENT;
        return -1;
    }
    auto_fd int fd = reopen(found);
    if (fd >= 0 &&
        !(search->for_jitdump ? is_jitdump(fd) : holds_code(fd, search->file, &origin->member))) {
        errno = ENOEXEC;
        return -1;
    }
    return g_steal_fd(&fd);
}

static int open_through_process(const Search *search) {
    const MappedFile *file = search->file;
    auto_fd int task_fd = task_open(file->tid);
    char name[64];
    g_snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, file->start, file->end);
    int fd = open_found(search, openat(task_fd, name, O_PATH | O_CLOEXEC), true);
    /* map_files needs a capability even for one's own processes; exe does not. */
    if (fd < 0 && errno == ENOENT)
        fd = open_found(search, openat(task_fd, "exe", O_PATH | O_CLOEXEC), true);
    return fd;
}

static bool shares_view(int task_fd, const MappedFile *file) {
    return file->mount_namespace && mount_namespace_of(task_fd) == file->mount_namespace;
}

static int open_by_path(const Search *search, int task_fd) {
    int path_fd = privileged_find_in_root(task_fd, search->file->path);
    return open_found(search, path_fd, shares_view(task_fd, search->file));
}

static int open_mapped(const MappedFile *file, FileOrigin *origin, bool for_jitdump) {
    auto_fd int peer_fd = task_open(file->peer);
    auto_fd int own_fd = own_task_open();
    Search search = {
        file, {shares_view(peer_fd, file) ? peer_fd : -1, own_fd}, origin, for_jitdump};
    int fd = open_through_process(&search);
    if (fd >= 0 || errno == ENOEXEC)
        return fd;

    origin->by_path = true;
    fd = open_by_path(&search, peer_fd);
    return fd >= 0 || errno == ENOEXEC ? fd : open_by_path(&search, own_fd);
}

int privileged_open_mapped_file(const MappedFile *file, FileOrigin *origin) {
    return open_mapped(file, origin, false);
}

int privileged_open_jitdump(const MappedFile *file) {
    return open_mapped(file, &(FileOrigin){0}, true);
}
