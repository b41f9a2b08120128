#include "tests/simulation/kernel/procfs.h"

#include <inttypes.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/base/units.h"
#include "tests/simulation/kernel/folder.h"

static bool is_hybrid;

bool procfs_is_hybrid(void) {
    return is_hybrid;
}

const char *procfs_cgroup_root(void) {
    return is_hybrid ? "/sys/fs/cgroup/unified" : "/sys/fs/cgroup";
}

/* On a hybrid host, container engines may leave the unified hierarchy flat. */
static char *cgroup_text(const char *path) {
    return is_hybrid ? g_strdup_printf("7:perf_event:/\n1:name=systemd:%s\n0::/\n", path)
                     : g_strdup_printf("0::%s\n", path);
}

void procfs_mount_cgroups(bool hybrid) {
    is_hybrid = hybrid;
    folder_remove("/sys/fs/cgroup");
    folder_put("", "%s/cgroup.controllers", procfs_cgroup_root());
    if (hybrid)
        folder_put("", "/sys/fs/cgroup/systemd/cgroup.procs");
    g_autofree char *text = cgroup_text("/");
    folder_put(text, "/proc/self/cgroup");
}

static void show_regions(const Process *process, const char *folder) {
    g_autoptr(GString) maps = g_string_new(NULL);
    for (guint i = 0; i < process->regions->len; i++) {
        const Region *region = &g_array_index(process->regions, Region, i);
        g_autofree char *range =
            g_strdup_printf("%" PRIx64 "-%" PRIx64, region->start, region->start + region->size);
        g_string_append_printf(maps, "%s r-xp 00000000 %02x:%02x %" PRIu64 "    %s\n", range,
                               major(region->device), minor(region->device), region->inode,
                               region->path ? region->path : "");
        if (region->path)
            folder_link(region->path, "%s/map_files/%s", folder, range);
    }
    folder_put(maps->str, "%s/maps", folder);
}

static void show_thread(const Process *process, pid_t tid, const char *name) {
    bool zombie = tid == process->pid && process->leader_exited;
    g_autofree char *stat =
        g_strdup_printf("%d (%s) %c %d 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 %" PRIu64 " 0 0\n", tid,
                        name, zombie ? 'Z' : 'R', process->parent,
                        process->born_ns / (NS_PER_SECOND / sysconf(_SC_CLK_TCK)));
    g_autofree char *cgroup = cgroup_text(process->cgroup);
    g_autofree char *folder = g_strdup_printf("/proc/%d/task/%d", process->pid, tid);
    folder_put(stat, "%s/stat", folder);
    folder_put(cgroup, "%s/cgroup", folder);

    g_autofree char *own = tid == process->pid ? g_strdup_printf("/proc/%d", tid)
                                               : g_strdup_printf("/unlisted/proc/%d", tid);
    if (tid != process->pid)
        folder_remove("%s", own);
    if (tid != process->pid && !process->leader_exited) {
        g_autofree char *leader = folder_path("/proc/%d", process->pid);
        folder_link(leader, "%s", own);
        return;
    }
    if (zombie) {
        folder_put("", "%s/maps", own);
        return;
    }
    g_autofree char *namespace = folder_path("/proc/self/ns/mnt");
    folder_link(namespace, "%s/ns/mnt", own);
    folder_link("/", "%s/root", own);
    folder_put_bytes("HOME=/", sizeof "HOME=/", "%s/environ", own);
    if (process->program)
        folder_link(process->program, "%s/exe", own);
    show_regions(process, own);
}

void procfs_show(pid_t pid, const Process *process) {
    folder_remove("/proc/%d", pid);
    if (!process)
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, process->threads);
    for (void *tid, *name; g_hash_table_iter_next(&iterator, &tid, &name);)
        show_thread(process, GPOINTER_TO_INT(tid), name);
}
