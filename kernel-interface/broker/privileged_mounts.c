/* What the kernel shows of the mount that a file lies on: whether it can be a mapping's, and since
 * when it has been there. Linux keeps no time of mounting, so each proof here is an indirect one.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#ifndef STATX_MNT_ID_UNIQUE
#define STATX_MNT_ID_UNIQUE 0x4000U /* Linux 6.8 */
#endif
#define FILE_CLOCK_TICK_NS (10 * NS_PER_MS) /* the most by which a file's times lag */

/* A line of mountinfo. The texts are as it escapes them. */
typedef struct {
    uint64_t id, device;
    const char *root, *place, *type, *options;
    char *line;
} Mount;

static void mount_clear(Mount *mount) {
    g_clear_pointer(&mount->line, g_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Mount, mount_clear)

/* ID PARENT MAJOR:MINOR ROOT PLACE ... - TYPE SOURCE OPTIONS */
static bool parse_mount(Mount *mount) {
    char *at = mount->line, *tail = strstr(at, " - ");
    if (!tail)
        return false;
    mount->id = g_ascii_strtoull(at, &at, 10);
    g_ascii_strtoull(at, &at, 10);
    unsigned major = g_ascii_strtoull(at, &at, 10);
    if (*at != ':')
        return false;
    mount->device = makedev(major, g_ascii_strtoull(at + 1, &at, 10));
    at++;
    tail += strlen(" - ");
    mount->root = strsep(&at, " ");
    mount->place = strsep(&at, " ");
    mount->type = strsep(&tail, " ");
    strsep(&tail, " ");
    mount->options = strsep(&tail, "\n");
    return mount->place && mount->options;
}

typedef bool MountTest(const Mount *mount, const Mount *wanted);

static bool find_mount(int task_fd, MountTest *test, const Mount *wanted, Mount *found) {
    auto_fd int fd = openat(task_fd, "mountinfo", O_RDONLY | O_CLOEXEC);
    g_autoptr(FILE) table = fd >= 0 ? fdopen(fd, "r") : NULL;
    if (table)
        fd = -1;
    mount_clear(found);
    for (size_t capacity = 0; table && getline(&found->line, &capacity, table) > 0;)
        if (parse_mount(found) && test(found, wanted))
            return true;
    return false;
}

static bool has_id(const Mount *mount, const Mount *wanted) {
    return mount->id == wanted->id;
}

static bool is_layer(const Mount *mount, const Mount *wanted) {
    return mount->device == wanted->device && !g_str_equal(mount->type, "overlay");
}

static bool is_alike(const Mount *mount, const Mount *wanted) {
    return mount->device == wanted->device &&
           (!g_str_equal(mount->type, "btrfs") ||
            (g_str_equal(mount->root, wanted->root) && g_str_equal(mount->place, wanted->place)));
}

static bool is_listed(int task_fd, MountTest *test, const Mount *wanted) {
    g_auto(Mount) found = {0};
    return find_mount(task_fd, test, wanted, &found);
}

typedef struct {
    uint64_t device, mount_id; /* the id is 0 before Linux 5.8 */
} Location;

static Location locate(int fd, const char *path, unsigned id_kind) {
    struct statx status;
    if (statx(fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, id_kind, &status) < 0)
        return (Location){0};
    return (Location){makedev(status.stx_dev_major, status.stx_dev_minor),
                      status.stx_mask & id_kind ? status.stx_mnt_id : 0};
}

static bool lies_on_root(Location file, int task_fd) {
    Location root = locate(task_fd, "root", STATX_MNT_ID);
    return root.device == file.device || (root.mount_id && root.mount_id == file.mount_id);
}

/* A namespace keeps its root, and a process that has changed its own keeps that one. */
static uint64_t root_since_ns(int peer_fd, const MappedFile *file) {
    char root[2];
    bool in_chroot = readlinkat(peer_fd, "root", root, sizeof root) != 1;
    return in_chroot ? MAX(file->peer_exec_ns, file->namespace_ns) : file->namespace_ns;
}

/* Mounting an overlay that can be written to makes the folder WORKDIR/work anew. */
static uint64_t overlay_since_ns(int task_fd, const Mount *mount) {
    const char *option = strstr(mount->options, ",workdir=/");
    if (!option || !g_str_equal(mount->type, "overlay"))
        return MOUNT_TIME_UNKNOWN;
    option += strlen(",workdir=");
    g_autofree char *escaped = g_strdup_printf("%.*s/work", (int)strcspn(option, ","), option);
    g_autofree char *path = g_strcompress(escaped);
    auto_fd int fd = privileged_find_in_root(task_fd, path);
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_CTIME, &status) < 0)
        return MOUNT_TIME_UNKNOWN;
    struct statx_timestamp made =
        status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime;
    int64_t wall_ns = kernel_wall_ns();
    if (made.tv_sec < 0 || made.tv_sec > wall_ns / (int64_t)NS_PER_SECOND)
        return MOUNT_TIME_UNKNOWN;
    int64_t age_ns = wall_ns - made.tv_sec * (int64_t)NS_PER_SECOND - made.tv_nsec;
    return (uint64_t)MAX((int64_t)(kernel_monotonic_ns() + FILE_CLOCK_TICK_NS) - age_ns, 0);
}

/* Before Linux 6.18, a mapping of an overlay's file may have the device of the layer. */
static bool can_be_mapped_as(const Mount *mount, uint64_t device, const MountViews *views) {
    Mount layer = {.device = device};
    return mount->device == device ||
           (g_str_equal(mount->type, "overlay") &&
            (major(device) != 0 || is_listed(views->peer_fd, is_layer, &layer) ||
             is_listed(views->own_fd, is_layer, &layer)));
}

/* The proofs that need a table of mounts to be read. */
static bool consult_tables(Location at, const MappedFile *file, const MountViews *views,
                           bool check_device, MountFacts *facts) {
    g_auto(Mount) mount = {0};
    Mount wanted = {.id = at.mount_id, .device = at.device, .root = "", .place = ""};
    bool found = find_mount(views->peer_fd, has_id, &wanted, &mount) ||
                 find_mount(views->own_fd, has_id, &wanted, &mount);
    if (found && check_device && !can_be_mapped_as(&mount, file->device, views))
        return false;
    if (facts->since_ns == 0 || !file->mount_is_new)
        return true;
    facts->in_own_table = is_listed(views->own_fd, is_alike, found ? &mount : &wanted);
    uint64_t made_ns = found ? overlay_since_ns(views->peer_fd, &mount) : MOUNT_TIME_UNKNOWN;
    if (found && made_ns == MOUNT_TIME_UNKNOWN)
        made_ns = overlay_since_ns(views->own_fd, &mount);
    facts->since_ns = MIN(facts->since_ns, made_ns);
    return true;
}

bool privileged_examine_mount(int fd, const MappedFile *file, const MountViews *views, bool by_path,
                              MountFacts *facts) {
    Location at = locate(fd, "", STATX_MNT_ID);
    struct statfs system = {0};
    if (major(at.device) == 0 && fstatfs(fd, &system) < 0)
        return false;
    bool same_device = at.device == file->device;
    *facts = (MountFacts){
        .device = at.device,
        .id = same_device ? 0 : locate(fd, "", STATX_MNT_ID_UNIQUE).mount_id,
        .since_ns = MOUNT_TIME_UNKNOWN,
        .has_subvolumes = system.f_type == BTRFS_SUPER_MAGIC,
    };
    /* A tmpfs starts empty, so the times of its files tell all. */
    if (system.f_type == TMPFS_MAGIC || lies_on_root(at, views->own_fd))
        facts->since_ns = 0;
    else if (lies_on_root(at, views->peer_fd))
        facts->since_ns = root_since_ns(views->peer_fd, file);
    bool check_device = by_path && !same_device;
    return (!check_device && (facts->since_ns == 0 || !file->mount_is_new)) ||
           consult_tables(at, file, views, check_device, facts);
}
