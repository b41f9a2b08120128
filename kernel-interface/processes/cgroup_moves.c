#include "kernel-interface/processes/cgroup_moves.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#define DEPTH_MAX 64
/* Between walks of the tree, for each folder; it keeps them near 1% of a CPU. */
#define PAUSE_PER_FOLDER_NS (2 * NS_PER_MS)

struct CgroupMoves {
    int fd;
    unsigned n_folders;
    bool complete; /* every cgroup is watched */
    uint64_t moved_ns, next_walk_ns;
};

/* Takes `fd`. A folder that has just been removed needs no watch. */
static bool watch_tree(CgroupMoves *moves, int fd, unsigned depth) {
    if (fd < 0)
        return errno == ENOENT;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    bool watched = ++moves->n_folders <= CGROUP_WATCHES_MAX && depth <= DEPTH_MAX &&
                   inotify_add_watch(moves->fd, path, IN_MODIFY | IN_CREATE) >= 0;
    DIR *folder = watched ? fdopendir(fd) : NULL;
    if (!folder) {
        fd_clear(&fd);
        return false;
    }
    for (struct dirent *entry; watched && (entry = readdir(folder));)
        if (entry->d_type == DT_DIR && !g_str_equal(entry->d_name, ".") &&
            !g_str_equal(entry->d_name, ".."))
            watched = watch_tree(moves, folder_open(fd, entry->d_name), depth + 1);
    closedir(folder);
    return watched;
}

/* The hierarchies that cgroup_of_thread() answers from. Older kernels keep the watch of a removed
 * cgroup, so each walk starts with none. */
static void watch_all(CgroupMoves *moves) {
    static const char *const roots[] = {"/sys/fs/cgroup/systemd", "/sys/fs/cgroup/unified",
                                        "/sys/fs/cgroup/cpu"};
    fd_clear(&moves->fd);
    moves->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    moves->n_folders = 0;
    bool watched = true;
    for (size_t i = 0; watched && i < G_N_ELEMENTS(roots); i++)
        watched = watch_tree(moves, kernel_open(roots[i], O_RDONLY | O_DIRECTORY), 0);
    auto_fd int only_v2 = kernel_open("/sys/fs/cgroup/cgroup.controllers", O_RDONLY);
    if (only_v2 >= 0)
        watched = watch_tree(moves, kernel_open("/sys/fs/cgroup", O_RDONLY | O_DIRECTORY), 0);
    moves->complete = watched && moves->n_folders > 0;
    if (!moves->complete)
        fd_clear(&moves->fd);
    moves->moved_ns = kernel_monotonic_ns();
    moves->next_walk_ns =
        moves->moved_ns +
        (moves->complete ? moves->n_folders * PAUSE_PER_FOLDER_NS : NS_PER_MINUTE);
}

static void take_event(CgroupMoves *moves, const struct inotify_event *event) {
    const char *name = event->len ? event->name : "";
    if (event->mask & (IN_Q_OVERFLOW | IN_ISDIR | IN_UNMOUNT))
        moves->complete = false;
    else if (g_str_equal(name, "cgroup.procs") || g_str_equal(name, "tasks") ||
             g_str_equal(name, "cgroup.threads"))
        moves->moved_ns = kernel_monotonic_ns();
}

uint64_t cgroup_moves_quiet_since(CgroupMoves *moves) {
    _Alignas(struct inotify_event) char bytes[4096];
    for (ssize_t size; moves->complete && (size = read(moves->fd, bytes, sizeof bytes)) > 0;) {
        for (const char *at = bytes; at < bytes + size;) {
            const struct inotify_event *event = (const void *)at;
            take_event(moves, event);
            at += sizeof *event + event->len;
        }
    }
    if (!moves->complete && kernel_monotonic_ns() >= moves->next_walk_ns)
        watch_all(moves);
    return moves->complete ? moves->moved_ns : UINT64_MAX;
}

CgroupMoves *cgroup_moves_new(void) {
    CgroupMoves *moves = g_new(CgroupMoves, 1);
    *moves = (CgroupMoves){.fd = -1};
    return moves;
}

void cgroup_moves_free(CgroupMoves *moves) {
    fd_clear(&moves->fd);
    g_free(moves);
}
