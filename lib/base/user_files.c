#include "lib/base/user_files.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/magic.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/files.h"

#define LINKS_MAX 40
#define GROUPS_MAX 1024
#define ACL_ENTRIES_MAX 512

void user_set_add(UserSet *users, uid_t uid) {
    for (unsigned i = 0; i < users->n; i++)
        if (users->uids[i] == uid || users->uids[i] == USER_ANYONE)
            return;
    if (users->n == USER_SET_MAX || uid == USER_ANYONE)
        *users = (UserSet){{USER_ANYONE}, 1};
    else
        users->uids[users->n++] = uid;
}

static bool is_in_group(uid_t uid, gid_t gid) {
    struct passwd entry, *found = NULL;
    char buffer[4096];
    gid_t groups[GROUPS_MAX];
    int n = GROUPS_MAX;
    if (getpwuid_r(uid, &entry, buffer, sizeof buffer, &found) != 0 || !found)
        return false;
    getgrouplist(entry.pw_name, entry.pw_gid, groups, &n);
    for (int i = 0; i < MIN(n, GROUPS_MAX); i++)
        if (groups[i] == gid)
            return true;
    return false;
}

typedef struct {
    char text[32];
} FdPath;

static FdPath path_of(int fd) {
    FdPath path;
    g_snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

typedef struct {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[ACL_ENTRIES_MAX];
} Acl;

/* Returns the number of entries, or -1. A file with no ACL gets the one that its mode stands for.
 */
static int read_acl(int fd, mode_t mode, Acl *acl) {
    ssize_t size = getxattr(path_of(fd).text, "system.posix_acl_access", acl, sizeof *acl);
    if (size >= (ssize_t)sizeof acl->header)
        return (int)((size - sizeof acl->header) / sizeof *acl->entries);
    if (size >= 0 || (errno != ENODATA && errno != ENOTSUP))
        return -1;
    acl->entries[0] = (struct posix_acl_xattr_entry){GUINT16_TO_LE(ACL_GROUP_OBJ),
                                                     GUINT16_TO_LE(mode >> 3 & 7), 0};
    return 1;
}

/* As acl(5) has it. The mode's group bits are the ACL's mask. `right` is S_IROTH or S_IXOTH. */
static bool has_right(int fd, const struct stat *status, uid_t uid, mode_t right) {
    if (uid == 0 || uid == geteuid())
        return true;
    if (uid == status->st_uid)
        return status->st_mode >> 6 & right;
    Acl acl;
    int n = read_acl(fd, status->st_mode, &acl);
    bool others_may = status->st_mode & right, is_member = false, members_may = false;
    for (int i = 0; i < n; i++) {
        unsigned tag = GUINT16_FROM_LE(acl.entries[i].e_tag);
        uint32_t id = tag == ACL_GROUP_OBJ ? status->st_gid : GUINT32_FROM_LE(acl.entries[i].e_id);
        bool may = GUINT16_FROM_LE(acl.entries[i].e_perm) & status->st_mode >> 3 & right;
        if (tag != ACL_USER && tag != ACL_GROUP && tag != ACL_GROUP_OBJ)
            continue;
        if (uid == USER_ANYONE) {
            others_may &= may;
        } else if (tag == ACL_USER) {
            if (id == uid)
                return may;
        } else if (!(n == 1 && may == others_may) && is_in_group(uid, id)) {
            is_member = true;
            members_may |= may;
        }
    }
    return n > 0 && (is_member ? members_may : others_may);
}

/* In /proc and /sys the mode does not tell who may read, or what they would get. */
static bool all_have_right(int fd, const UserSet *users, mode_t right) {
    struct stat status;
    struct statfs system;
    bool may = fstat(fd, &status) == 0 && fstatfs(fd, &system) == 0 &&
               system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC;
    for (unsigned i = 0; may && i < MAX(users->n, 1); i++)
        may = has_right(fd, &status, users->n ? users->uids[i] : USER_ANYONE, right);
    errno = EPERM;
    return may;
}

/* Puts the link's target before the rest of the path. */
static bool follow(int link_fd, GString *rest, int *n_links) {
    char target[PATH_MAX];
    ssize_t length = readlinkat(link_fd, "", target, sizeof target);
    errno = ELOOP;
    if (length <= 0 || ++*n_links > LINKS_MAX)
        return false;
    g_string_prepend_len(rest, target, length);
    return true;
}

/* Returns an O_PATH descriptor of what the path names. The users may enter every folder passed. */
static int walk(const char *path, const UserSet *users) {
    g_autofree char *start = *path == '/' ? g_strdup("") : g_get_current_dir();
    g_autoptr(GString) rest = g_string_new(NULL);
    g_string_printf(rest, "%s/%s", start, path);
    auto_fd int fd = open("/", O_PATH | O_CLOEXEC);
    for (int n_links = 0;
         fd >= 0 && g_string_erase(rest, 0, (gssize)strspn(rest->str, "/"))->len;) {
        g_autofree char *name = g_strndup(rest->str, strcspn(rest->str, "/"));
        g_string_erase(rest, 0, (gssize)strlen(name));
        auto_fd int next = all_have_right(fd, users, S_IXOTH)
                               ? openat(fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
                               : -1;
        struct stat status;
        if (next < 0 || fstat(next, &status) < 0 ||
            (S_ISLNK(status.st_mode) && !follow(next, rest, &n_links)))
            return -1;
        if (S_ISLNK(status.st_mode) && *rest->str != '/')
            continue;
        fd_clear(&fd);
        fd = S_ISLNK(status.st_mode) ? open("/", O_PATH | O_CLOEXEC) : g_steal_fd(&next);
    }
    return g_steal_fd(&fd);
}

/* Merely opening a device can act on it. */
static bool is_regular(int place_fd) {
    struct stat status;
    bool is_regular = fstat(place_fd, &status) == 0 && S_ISREG(status.st_mode);
    errno = ENOENT;
    return is_regular;
}

int file_open_for_users(const char *path, const UserSet *users) {
    /* A missing file is reported as missing, even behind a folder that the users cannot enter. */
    if (access(path, F_OK) < 0)
        return -1;
    auto_fd int fd = walk(path, users);
    return fd >= 0 && is_regular(fd) && all_have_right(fd, users, S_IROTH)
               ? file_open_regular(AT_FDCWD, path_of(fd).text)
               : -1;
}

int file_open_below(const char *folder, const char *path, const UserSet *users) {
    auto_fd int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 || !is_regular(fd))
        return -1;
    g_autofree char *real = g_file_read_link(path_of(fd).text, NULL);
    g_autofree char *real_folder = realpath(folder, NULL);
    g_autofree char *start = real_folder ? g_build_path("/", real_folder, "/", NULL) : NULL;
    return real && start && g_str_has_prefix(real, start)
               ? file_open_regular(AT_FDCWD, path_of(fd).text)
               : file_open_for_users(path, users);
}
