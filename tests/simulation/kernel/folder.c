#include "tests/simulation/kernel/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "tests/simulation/kernel/line.h"

Machine *machine;
static char *root;

/* The arguments after `format`, as a path outside. */
#define FORMATTED_PATH(format)                                         \
    ({                                                                 \
        va_list arguments;                                             \
        va_start(arguments, format);                                   \
        g_autofree char *inside = g_strdup_vprintf(format, arguments); \
        va_end(arguments);                                             \
        g_strconcat(root, inside, NULL);                               \
    })

char *folder_path(const char *format, ...) {
    return FORMATTED_PATH(format);
}

static void check(bool done, const char *path) {
    if (!done)
        die("%s: %s", path, g_strerror(errno));
}

/* After a failure: whether the path's folder was missing, and has been made. */
static bool make_parent(const char *path) {
    if (errno != ENOENT)
        return false;
    g_autofree char *parent = g_path_get_dirname(path);
    return mkdir(parent, 0755) == 0 || (make_parent(parent) && mkdir(parent, 0755) == 0);
}

static void put(const char *path, const void *bytes, size_t size) {
    auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0 && make_parent(path))
        fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    check(fd >= 0 && fd_write_all(fd, bytes, size) && ftruncate(fd, (off_t)size) == 0, path);
}

void folder_put(const char *text, const char *format, ...) {
    g_autofree char *path = FORMATTED_PATH(format);
    put(path, text, strlen(text));
}

void folder_put_bytes(const void *bytes, size_t size, const char *format, ...) {
    g_autofree char *path = FORMATTED_PATH(format);
    put(path, bytes, size);
}

/* A process may map one file thousands of times. A further name for the last symbolic link is far
 * cheaper to make and to remove than a new one. */
void folder_link(const char *target, const char *format, ...) {
    static char *last_target, *last_path;
    g_autofree char *path = FORMATTED_PATH(format);
    if (last_path && g_strcmp0(target, last_target) == 0 && link(last_path, path) == 0)
        return;
    check(symlink(target, path) == 0 || (make_parent(path) && symlink(target, path) == 0), path);
    g_free(last_target);
    g_free(last_path);
    last_target = g_strdup(target);
    last_path = g_steal_pointer(&path);
}

void folder_remove(const char *format, ...) {
    g_autofree char *path = FORMATTED_PATH(format);
    check(tree_remove(AT_FDCWD, path, NULL), path);
}

uint64_t folder_inode(const char *format, ...) {
    g_autofree char *path = FORMATTED_PATH(format);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

void folder_create(const char *path) {
    umask(022);
    root = g_canonicalize_filename(path, NULL);
    check(mkdir(root, 0755) == 0, root);
    g_setenv(MACHINE_VARIABLE, root, TRUE);
    g_autofree char *state = folder_path("/state");
    auto_fd int fd = open(state, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    check(fd >= 0 && ftruncate(fd, sizeof *machine) == 0, state);
    machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    check(machine != MAP_FAILED, state);
}
