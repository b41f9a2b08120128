#include "kernel-interface/processes/cgroups.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/processes/procfs.h"
#include "lib/base/files.h"

#define DEPTH_MAX 64
#define ENTRY_BYTES 128 /* besides the path */

struct CgroupNames {
    GHashTable *current, *previous; /* from an id to a path */
    size_t added_bytes;
};

static int unified_root_open(void) {
    static const char *const roots[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        auto_fd int fd = kernel_open(roots[i], O_RDONLY | O_DIRECTORY);
        struct stat status;
        if (fd >= 0 && fstatat(fd, "cgroup.controllers", &status, 0) == 0)
            return g_steal_fd(&fd);
    }
    return -1;
}

bool cgroups_sampled_ids_serve(void) {
    g_autofree char *own = sysfs_read("/proc/self/cgroup");
    auto_fd int root_fd = unified_root_open();
    return own && root_fd >= 0 && !strstr(own, ":perf_event") && !strstr(own, ",perf_event");
}

/* Lines are ID:CONTROLLERS:PATH. A hybrid host has the manager's tree twice, but some container
 * engines leave the unified one flat. */
char *cgroup_of_thread(pid_t pid, pid_t tid) {
    static const char *const preferred[] = {":name=systemd:", "::", ":cpu,cpuacct:", ":cpu:"};
    g_autofree char *text = sysfs_read("/proc/%d/task/%d/cgroup", pid, tid);
    if (!text)
        return NULL;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(preferred); i++) {
        for (char **line = lines; *line; line++) {
            char *rest = strchr(*line, ':');
            if (!rest || !g_str_has_prefix(rest, preferred[i]))
                continue;
            char *path = rest + strlen(preferred[i]);
            if (!g_str_equal(path, "/"))
                return g_ref_string_new_intern(path);
        }
    }
    /* On cgroup v1 an exiting thread is shown in the root, wherever it was. */
    ThreadFacts facts;
    bool live = procfs_read_thread(pid, tid, &facts) && !facts.exited;
    return live ? g_ref_string_new_intern("/") : NULL;
}

static GHashTable *table_new(void) {
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
                                 (GDestroyNotify)g_ref_string_release);
}

CgroupNames *cgroup_names_new(void) {
    CgroupNames *names = g_new(CgroupNames, 1);
    *names = (CgroupNames){.current = table_new(), .previous = table_new()};
    return names;
}

void cgroup_names_free(CgroupNames *names) {
    if (!names)
        return;
    g_hash_table_unref(names->current);
    g_hash_table_unref(names->previous);
    g_free(names);
}

/* Returns what it costs. */
static size_t insert(CgroupNames *names, uint64_t id, const char *path) {
    g_hash_table_insert(names->current, g_memdup2(&id, sizeof id), g_ref_string_new_intern(path));
    return ENTRY_BYTES + strlen(path);
}

typedef struct {
    CgroupNames *names;
    GString *path;
    size_t bytes;
    GHashTable *user_bytes; /* by the owner of the folder */
} Scan;

/* A cgroup's id is its folder's inode number. */
static bool scan_add(Scan *scan, const struct stat *status) {
    void *user = GUINT_TO_POINTER(status->st_uid);
    size_t held = GPOINTER_TO_SIZE(g_hash_table_lookup(scan->user_bytes, user));
    if (scan->path->len >= PATH_MAX || (user && held >= CGROUP_NAME_BYTES_PER_USER_MAX))
        return false;
    size_t bytes = insert(scan->names, status->st_ino, scan->path->len ? scan->path->str : "/");
    g_hash_table_insert(scan->user_bytes, user, GSIZE_TO_POINTER(held + bytes));
    scan->bytes += bytes;
    return true;
}

/* Takes `fd`. */
static void scan_folder(Scan *scan, int fd, unsigned depth) {
    struct stat status;
    DIR *folder =
        fd >= 0 && fstat(fd, &status) == 0 && scan_add(scan, &status) ? fdopendir(fd) : NULL;
    if (!folder) {
        fd_clear(&fd);
        return;
    }
    size_t length = scan->path->len;
    for (struct dirent *entry;
         depth < DEPTH_MAX && scan->bytes < CGROUP_NAME_BYTES_MAX && (entry = readdir(folder));) {
        if (entry->d_type != DT_DIR || g_str_equal(entry->d_name, ".") ||
            g_str_equal(entry->d_name, ".."))
            continue;
        g_string_append_printf(scan->path, "/%s", entry->d_name);
        scan_folder(scan, folder_open(fd, entry->d_name), depth + 1);
        g_string_truncate(scan->path, length);
    }
    closedir(folder);
}

void cgroup_names_scan(CgroupNames *names) {
    g_hash_table_unref(names->previous);
    *names = (CgroupNames){.current = table_new(), .previous = names->current};
    g_autoptr(GString) path = g_string_new(NULL);
    g_autoptr(GHashTable) user_bytes = g_hash_table_new(NULL, NULL);
    scan_folder(&(Scan){names, path, 0, user_bytes}, unified_root_open(), 0);
}

void cgroup_names_add(CgroupNames *names, uint64_t id, const char *path) {
    if (names->added_bytes >= CGROUP_ADDED_BYTES_MAX)
        cgroup_names_scan(names);
    names->added_bytes += insert(names, id, path);
}

void cgroup_names_learn(CgroupNames *names, uint64_t id, pid_t pid, pid_t tid) {
    g_autofree char *text = sysfs_read("/proc/%d/task/%d/cgroup", pid, tid);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        if (!g_str_has_prefix(*line, "0::/"))
            continue;
        const char *path = *line + strlen("0::");
        auto_fd int root_fd = unified_root_open();
        struct stat status;
        if (fstatat(root_fd, path + 1, &status, AT_EMPTY_PATH) == 0 && status.st_ino == id)
            cgroup_names_add(names, id, path);
    }
}

char *cgroup_names_find(const CgroupNames *names, uint64_t id) {
    char *path = g_hash_table_lookup(names->current, &id);
    return path ? path : g_hash_table_lookup(names->previous, &id);
}
