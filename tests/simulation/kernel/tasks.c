#include "tests/simulation/kernel/tasks.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "tests/simulation/kernel/folder.h"
#include "tests/simulation/kernel/host.h"
#include "tests/simulation/kernel/procfs.h"

#define PROGRAM_ADDRESS 0x400000
#define PAGE_BYTES 4096
#define V1_ROOT_ID 1
#define KEY(number) GINT_TO_POINTER(number)

static GHashTable *processes; /* by pid; it owns them */
static GHashTable *owners;    /* from each live tid to its process */
static GHashTable *stale;     /* the pids that /proc shows wrongly */
static uint64_t mount_namespace;

/* Where a change is made. */
typedef struct {
    Process *process;
    Running running;
    int cpu;
    bool recorded;
} Actor;

static Process *owner_of(pid_t tid) {
    Process *process = g_hash_table_lookup(owners, KEY(tid));
    if (!process)
        die("there is no thread %d", tid);
    return process;
}

Running tasks_running(const char *tid) {
    pid_t number = (pid_t)number_of(tid);
    const Process *process = owner_of(number ? number : 1);
    return (Running){number ? process->pid : 0, number,
                     procfs_is_hybrid() ? V1_ROOT_ID : process->cgroup_id};
}

static Actor actor_of(Line *line) {
    Actor actor = {.running = tasks_running(line_word(line, 0)), .cpu = host_cpu(line)};
    actor.process = owner_of(actor.running.tid);
    actor.recorded = line_switch(line, "recorded", true);
    g_hash_table_add(stale, KEY(actor.process->pid));
    return actor;
}

static bool wants(const struct perf_event_attr *attr, uint32_t type) {
    switch (type) {
    case PERF_RECORD_MMAP2:
        return attr->mmap && attr->mmap2;
    case PERF_RECORD_COMM:
        return attr->comm;
    case PERF_RECORD_NAMESPACES:
        return attr->namespaces;
    case PERF_RECORD_CGROUP:
        return attr->cgroup;
    default:
        return attr->task || attr->comm || attr->mmap;
    }
}

static void record(const Actor *actor, uint32_t type, uint16_t misc, const void *fields,
                   size_t size, const char *text) {
    FOR_EACH_LIVE_EVENT(actor->cpu) {
        if (actor->recorded && wants(&event->attr, type))
            rings_write(event, &actor->running, type, misc, fields, size, text);
    }
    machine->monotonic_ns++;
}

static void record_life(const Actor *actor, uint32_t type, pid_t pid, pid_t tid) {
    bool born = type == PERF_RECORD_FORK;
    struct {
        pid_t pid, parent_pid, tid, parent_tid;
        uint64_t time_ns;
    } life = {pid, born ? actor->running.pid : actor->process->parent, tid,
              born ? actor->running.tid : actor->process->parent, machine->monotonic_ns};
    record(actor, type, 0, &life, sizeof life, NULL);
    struct {
        pid_t pid, tid;
        uint64_t n;
        struct perf_ns_link_info links[NR_NAMESPACES];
    } namespaces = {pid, tid, NR_NAMESPACES, {[MNT_NS_INDEX].ino = mount_namespace}};
    if (born)
        record(actor, PERF_RECORD_NAMESPACES, 0, &namespaces, sizeof namespaces, NULL);
}

static void process_free(void *data) {
    Process *process = data;
    g_array_unref(process->regions);
    g_hash_table_unref(process->threads);
    g_free(process);
}

static void add_thread(Process *process, pid_t tid, const char *name, bool listed) {
    if (!g_hash_table_insert(owners, KEY(tid), process))
        die("%d is in use", tid);
    if (listed)
        g_hash_table_insert(process->threads, KEY(tid), (char *)name);
}

static void add_process(const Process *parent, pid_t pid, const char *name) {
    Process *process = g_memdup2(parent, sizeof *parent);
    process->pid = pid;
    process->parent = parent->pid;
    process->born_ns = machine->monotonic_ns + machine->suspended_ns;
    process->regions = g_array_copy(parent->regions);
    process->threads = g_hash_table_new(NULL, NULL);
    process->leader_exited = false;
    add_thread(process, pid, name, true);
    g_hash_table_insert(processes, KEY(pid), process);
    g_hash_table_add(stale, KEY(pid));
}

static const char *name_of(const Actor *actor) {
    return g_hash_table_lookup(actor->process->threads, KEY(actor->running.tid));
}

static void run_fork(Line *line) {
    Actor actor = actor_of(line);
    pid_t pid = (pid_t)number_of(line_word(line, 1));
    add_process(actor.process, pid, name_of(&actor));
    record_life(&actor, PERF_RECORD_FORK, pid, pid);
}

static void run_thread(Line *line) {
    Actor actor = actor_of(line);
    pid_t tid = (pid_t)number_of(line_word(line, 1));
    add_thread(actor.process, tid, name_of(&actor), line_switch(line, "listed", true));
    record_life(&actor, PERF_RECORD_FORK, actor.process->pid, tid);
}

static void end_thread(const Actor *actor) {
    Process *process = actor->process;
    pid_t tid = actor->running.tid;
    record_life(actor, PERF_RECORD_EXIT, process->pid, tid);
    g_hash_table_remove(owners, KEY(tid));
    folder_remove("/unlisted/proc/%d", tid);
    if (tid == process->pid)
        process->leader_exited = true;
    else
        g_hash_table_remove(process->threads, KEY(tid));
}

static void run_exit(Line *line) {
    Actor actor = actor_of(line);
    end_thread(&actor);
    if (actor.process->leader_exited && g_hash_table_size(actor.process->threads) == 1)
        g_hash_table_remove(processes, KEY(actor.running.pid));
}

static void set_name(const Actor *actor, const char *name, uint16_t misc) {
    g_autofree char *cut = g_strndup(name, 15);
    pid_t ids[] = {actor->running.pid, actor->running.tid};
    g_hash_table_insert(actor->process->threads, KEY(ids[1]), (char *)g_intern_string(cut));
    record(actor, PERF_RECORD_COMM, misc, ids, sizeof ids, cut);
}

static void run_rename(Line *line) {
    Actor actor = actor_of(line);
    set_name(&actor, line_word(line, 1), 0);
}

static Region region_of(uint64_t start, const char *file) {
    if (g_str_equal(file, "anonymous"))
        return (Region){.start = start, .size = PAGE_BYTES};
    g_autofree char *path = realpath(file, NULL);
    struct stat status;
    if (!path || stat(path, &status) < 0)
        die("there is no file %s", file);
    return (Region){start, (status.st_size / PAGE_BYTES + 1) * PAGE_BYTES, status.st_dev,
                    status.st_ino, g_intern_string(path)};
}

/* In /proc, a new mapping removes the whole of each that it overlaps. */
static void map(const Actor *actor, Region region) {
    GArray *regions = actor->process->regions;
    guint at = regions->len;
    while (at > 0 && g_array_index(regions, Region, at - 1).start >= region.start + region.size)
        at--;
    while (at > 0 && g_array_index(regions, Region, at - 1).start +
                             g_array_index(regions, Region, at - 1).size >
                         region.start)
        g_array_remove_index(regions, --at);
    g_array_insert_val(regions, at, region);

    struct {
        pid_t pid, tid;
        uint64_t start, size, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
    } fields = {actor->running.pid,
                actor->running.tid,
                region.start,
                region.size,
                0,
                major(region.device),
                minor(region.device),
                region.inode,
                0,
                PROT_READ | PROT_EXEC,
                MAP_PRIVATE};
    record(actor, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &fields, sizeof fields,
           region.path ? region.path : "//anon");
}

static void run_map(Line *line) {
    Actor actor = actor_of(line);
    map(&actor, region_of(number_of(line_word(line, 1)), line_word(line, 2)));
}

/* The other threads end, and this one takes the main thread's number. */
static void run_exec(Line *line) {
    Actor actor = actor_of(line);
    Process *process = actor.process;
    g_autoptr(GList) tids = g_hash_table_get_keys(process->threads);
    for (GList *item = tids; item; item = item->next) {
        Actor other = actor;
        other.running.tid = GPOINTER_TO_INT(item->data);
        other.recorded &= other.running.tid != actor.running.tid;
        if (g_hash_table_contains(owners, item->data))
            end_thread(&other);
    }
    process->leader_exited = false;
    add_thread(process, actor.running.tid = process->pid, NULL, true);

    Region region = region_of(PROGRAM_ADDRESS, line_word(line, 1));
    g_autofree char *name = g_path_get_basename(line_word(line, 1));
    process->program = region.path;
    g_array_set_size(process->regions, 0);
    set_name(&actor, name, PERF_RECORD_MISC_COMM_EXEC);
    map(&actor, region);
}

/* A cgroup's id is its folder's inode number. */
static uint64_t cgroup_ensure(const Actor *actor, const char *path) {
    uint64_t id = folder_inode("%s%s", procfs_cgroup_root(), path);
    if (id != 0)
        return id;
    g_autofree char *parent = g_path_get_dirname(path);
    cgroup_ensure(actor, parent);
    folder_put("", "%s%s/cgroup.procs", procfs_cgroup_root(), path);
    id = folder_inode("%s%s", procfs_cgroup_root(), path);
    record(actor, PERF_RECORD_CGROUP, 0, &id, sizeof id, path);
    return id;
}

static void run_cgroup(Line *line) {
    Actor actor = actor_of(line);
    actor.process->cgroup = g_intern_string(line_word(line, 1));
    if (procfs_is_hybrid())
        folder_put("0", "/sys/fs/cgroup/systemd%s/cgroup.procs", actor.process->cgroup);
    else
        actor.process->cgroup_id = cgroup_ensure(&actor, actor.process->cgroup);
}

/* The folder is kept elsewhere, so that no later cgroup gets its id. */
static void run_remove_cgroup(Line *line) {
    const char *path = line_word(line, 0);
    g_autofree char *from = folder_path("%s%s", procfs_cgroup_root(), path);
    g_autofree char *to = folder_path("/removed-%" G_GUINT64_FORMAT,
                                      folder_inode("%s%s", procfs_cgroup_root(), path));
    if (rename(from, to) < 0)
        die("there is no such cgroup");
}

static void run_hybrid_cgroups(G_GNUC_UNUSED Line *line) {
    procfs_mount_cgroups(true);
}

void tasks_publish(void) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, stale);
    for (void *pid; g_hash_table_iter_next(&iterator, &pid, NULL);)
        procfs_show(GPOINTER_TO_INT(pid), g_hash_table_lookup(processes, pid));
    g_hash_table_remove_all(stale);
}

void tasks_boot(void) {
    processes = g_hash_table_new_full(NULL, NULL, NULL, process_free);
    owners = g_hash_table_new(NULL, NULL);
    stale = g_hash_table_new(NULL, NULL);
    folder_put("", "/proc/self/ns/mnt");
    folder_link("/", "/proc/self/root");
    mount_namespace = folder_inode("/proc/self/ns/mnt");
    procfs_mount_cgroups(false);
    g_autoptr(GArray) regions = g_array_new(FALSE, FALSE, sizeof(Region));
    g_array_append_vals(regions, &(Region){.start = PAGE_BYTES, .size = PAGE_BYTES}, 1);
    uint64_t root_id = folder_inode("%s", procfs_cgroup_root());
    add_process(&(Process){.cgroup = "/", .cgroup_id = root_id, .regions = regions}, 1, "init");
}

const Command task_commands[] = {
    {"fork", run_fork},
    {"thread", run_thread},
    {"exit", run_exit},
    {"rename", run_rename},
    {"map", run_map},
    {"exec", run_exec},
    {"cgroup", run_cgroup},
    {"remove-cgroup", run_remove_cgroup},
    {"hybrid-cgroups", run_hybrid_cgroups},
    {NULL, NULL},
};
