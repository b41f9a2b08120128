#include "daemon/workers/watches.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

/* Linkers write through a shared mapping, which is announced only when it ends. */
#define SETTLED_SECONDS 60
#define CHANGES (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_DELETE_SELF)

/* A watch ends at its first event, and inotify numbers watches in rising order. */
struct Watches {
    int fd;
    int first;                  /* those before it have been dropped */
    uint8_t ended[WATCHES_MAX]; /* WatchState */
    uint64_t read_ns;
    uint64_t overflowed_ns; /* events from before it may be missing */
};

/* Where an inode number names one file, and every write goes through this kernel. */
static bool announces_changes(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == F2FS_SUPER_MAGIC);
}

bool file_is_fresh(const struct stat *status) {
    return status->st_mtime > kernel_wall_ns() / (int64_t)NS_PER_SECOND - SETTLED_SECONDS;
}

bool watch_would_show_changes(int fd) {
    struct stat status;
    return announces_changes(fd) && fstat(fd, &status) == 0 && !file_is_fresh(&status);
}

int watch_add(int watches_fd, int fd) {
    char link[32];
    g_snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int watch = inotify_add_watch(watches_fd, link, CHANGES | IN_ONESHOT);
    return MAX(watch, 0);
}

Watches *watches_new(void) {
    Watches *watches = g_new(Watches, 1);
    *watches = (Watches){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC), .first = 1};
    return watches;
}

void watches_free(Watches *watches) {
    if (watches)
        fd_clear(&watches->fd);
    g_free(watches);
}

int watches_fd(const Watches *watches) {
    return watches->fd;
}

void watches_note(Watches *watches, int watch) {
    if (watch < watches->first || watch - watches->first < WATCHES_MAX)
        return;
    for (int i = 0; i < WATCHES_MAX; i++)
        if (!watches->ended[i])
            inotify_rm_watch(watches->fd, watches->first + i);
    memset(watches->ended, 0, sizeof watches->ended);
    watches->first += (watch - watches->first) / WATCHES_MAX * WATCHES_MAX;
}

/* Events of a watched file have no name, and so one size. */
static void read_events(Watches *watches) {
    watches->read_ns = kernel_monotonic_ns();
    char events[64 * sizeof(struct inotify_event)];
    for (ssize_t size; (size = read(watches->fd, events, sizeof events)) > 0;) {
        for (ssize_t at = 0; at < size; at += sizeof(struct inotify_event)) {
            struct inotify_event event;
            memcpy(&event, events + at, sizeof event);
            if (event.mask & IN_Q_OVERFLOW)
                watches->overflowed_ns = kernel_monotonic_ns();
            if (event.wd < watches->first)
                continue;
            watches_note(watches, event.wd);
            if (!watches->ended[event.wd - watches->first])
                watches->ended[event.wd - watches->first] =
                    event.mask & IN_CLOSE_WRITE ? WATCH_WRITER_LEFT : WATCH_CHANGED;
        }
    }
}

WatchState watches_state(Watches *watches, int watch) {
    read_events(watches);
    return watch < watches->first ? WATCH_SILENT : watches->ended[watch - watches->first];
}

void watches_drop(Watches *watches, int watch) {
    if (watch < watches->first)
        return;
    watches->ended[watch - watches->first] = WATCH_WRITER_LEFT;
    inotify_rm_watch(watches->fd, watch);
}

bool watches_show_unchanged(Watches *watches, int watch, uint64_t since_ns, uint64_t until_ns) {
    if (watch < watches->first)
        return false;
    watches_note(watches, watch);
    if (watches->read_ns <= until_ns)
        read_events(watches);
    return watch >= watches->first && !watches->ended[watch - watches->first] &&
           since_ns > watches->overflowed_ns;
}
