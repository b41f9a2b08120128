#include "daemon/control/control.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/control/varlink.h"

static int socket_new(void) {
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool clear_name(const struct sockaddr_un *address, GError **error) {
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return FAIL(error, ERROR_FAILED,
                    "%s is in the way and is not a socket; move it, or choose another --socket",
                    path);
    auto_fd int probe = socket_new();
    if (probe >= 0 &&
        (connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN))
        return FAIL(error, ERROR_BUSY,
                    "a daemon is already running at %s; end it with `everprof shutdown`, or choose "
                    "another --socket",
                    path);
    return (errno == ECONNREFUSED && unlink(path) == 0) ||
           FAIL_ERRNO(error, "cannot replace the socket %s", path);
}

/* Modes come from the umask, since a chmod() by name could be led elsewhere by a link. */
static bool bind_name(int fd, const struct sockaddr_un *address, bool has_group) {
    g_autofree char *folder = g_path_get_dirname(address->sun_path);
    mode_t mask = umask(0022);
    bool bound = g_mkdir_with_parents(folder, 0755) == 0;
    umask(has_group ? 0117 : 0177);
    bound = bound && bind(fd, (const struct sockaddr *)address, sizeof *address) == 0;
    umask(mask);
    return bound;
}

/* A daemon that an ordinary user runs cannot give its socket away, and keeps it to itself. */
static bool may_give_to(gid_t group) {
    return group != (gid_t)-1 && (geteuid() == 0 || getegid() == group || group_member(group));
}

int control_listen(const char *path, uid_t owner, gid_t group, GError **error) {
    struct sockaddr_un address;
    if (!varlink_address(path, &address, error) || !clear_name(&address, error))
        return -1;
    bool has_group = may_give_to(group);
    auto_fd int fd = socket_new();
    if (fd >= 0 && bind_name(fd, &address, has_group) && listen(fd, SOMAXCONN) == 0 &&
        lchown(path, owner, has_group ? group : (gid_t)-1) == 0)
        return g_steal_fd(&fd);
    if (errno == EACCES)
        error_set(error, ERROR_DENIED,
                  "permission denied to make the socket %s; use sudo, or choose another --socket",
                  path);
    else
        error_set_errno(error, "cannot make the socket %s", path);
    return -1;
}
