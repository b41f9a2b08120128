/* The bytes are the header, the threads, the program's path, the command, and each mapping's record
 * and path. Both ends are one program, so structs go as they are. */
#include "daemon/workers/snapshot.h"

#include "kernel-interface/kernel.h"

#define SNAPSHOT_THREADS_MAX 65536
#define ARGUMENT_BYTES_MAX (128 * KIB) /* a main class may follow a long class path */

typedef struct {
    SnapshotHeader header;
    GString *out;
    size_t path_bytes;
} Taker;

static void append(GString *out, const void *data, size_t size) {
    g_string_append_len(out, data, (gssize)size);
}

static void take_mapping(const TaskRecord *record, void *data) {
    Taker *taker = data;
    /* One past either cap, so that the address space knows that it has overflowed. */
    if (taker->header.n_mappings > MAPPINGS_PER_PROCESS_MAX ||
        taker->path_bytes > PATH_BYTES_PER_PROCESS_MAX)
        return;
    /* /proc gives a path of any length. The kernel's records give this in its place. */
    const char *text = strlen(record->text) < PATH_MAX ? record->text : "//toolong";
    taker->path_bytes += record->map.inode ? strlen(text) : 0;
    append(taker->out, record, sizeof *record);
    append(taker->out, text, strlen(text) + 1);
    taker->header.n_mappings++;
}

/* Returns whether it lives. */
static bool take_thread(Taker *taker, pid_t tid) {
    SnapshotHeader *header = &taker->header;
    SnapshotThread thread = {.tid = tid};
    ThreadFacts facts;
    if (!procfs_read_thread(header->pid, tid, &facts))
        return false;
    g_strlcpy(thread.name, facts.name, sizeof thread.name);
    if (tid == header->pid) {
        memcpy(header->name, thread.name, sizeof header->name);
        header->born_ns = facts.born_ns;
        header->parent = facts.parent;
        header->kernel_thread = facts.kernel_thread;
    }
    if (facts.exited)
        return false;
    append(taker->out, &thread, sizeof thread);
    header->n_threads++;
    return true;
}

/* Returns a live thread, or 0. Once the main thread has exited, only the others show the maps. */
static pid_t take_threads(Taker *taker) {
    pid_t pid = taker->header.pid, live = take_thread(taker, pid) ? pid : 0;
    if (taker->header.kernel_thread)
        return live;
    g_autoptr(GArray) tids = procfs_list_threads(pid);
    for (guint i = 0; i < tids->len && taker->header.n_threads < SNAPSHOT_THREADS_MAX; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        if (tid != pid && take_thread(taker, tid) && live == 0)
            live = tid;
    }
    return live;
}

char *snapshot_read_command(pid_t tid, const char *program, KeptArguments kept) {
    g_autofree char *bytes = g_malloc(ARGUMENT_BYTES_MAX);
    size_t size = procfs_read_arguments(tid, bytes, ARGUMENT_BYTES_MAX);
    char *command = command_line_keep(
        &(CommandLine){bytes, size, size == ARGUMENT_BYTES_MAX, program}, kept, &(bool){false});
    explicit_bzero(bytes, size);
    return command;
}

static GString *take(const Broker *broker, pid_t pid, bool with_threads, KeptArguments kept) {
    Taker taker = {{.time_ns = kernel_monotonic_ns(), .pid = pid}, g_string_new(NULL), 0};
    g_string_set_size(taker.out, sizeof taker.header);
    pid_t live = with_threads ? take_threads(&taker) : pid;

    ProcessFacts facts = {0};
    int maps_fd = live && !taker.header.kernel_thread ? broker_open_maps(broker, live, &facts) : -1;
    procfs_trim_deleted(facts.program);
    append(taker.out, facts.program, strlen(facts.program) + 1);
    g_autofree char *command = with_threads && live && !taker.header.kernel_thread
                                   ? snapshot_read_command(live, facts.program, kept)
                                   : NULL;
    append(taker.out, command ?: "", strlen(command ?: "") + 1);
    taker.header.command_ns = kernel_monotonic_ns();
    taker.header.mount_namespace = facts.mount_namespace;
    if (maps_fd >= 0)
        procfs_read_maps(maps_fd, take_mapping, &taker);
    memcpy(taker.out->str, &taker.header, sizeof taker.header);
    return taker.out;
}

GString *snapshot_take(const Broker *broker, pid_t pid, KeptArguments kept) {
    return take(broker, pid, true, kept);
}

GString *snapshot_take_mappings(const Broker *broker, pid_t tid) {
    return take(broker, tid, false, ARGUMENTS_NONE);
}

typedef struct {
    const char *at, *end;
} Unread;

static bool next_struct(Unread *unread, void *out, size_t size) {
    if (size > (size_t)(unread->end - unread->at))
        return false;
    memcpy(out, unread->at, size);
    unread->at += size;
    return true;
}

static const char *next_string(Unread *unread) {
    const char *text = unread->at, *nul = memchr(text, '\0', (size_t)(unread->end - text));
    unread->at = nul ? nul + 1 : unread->end;
    return nul ? text : NULL;
}

/* Any value but 0 or 1 in a bool is undefined behaviour. */
static bool is_bool(const void *byte) {
    return *(const uint8_t *)byte <= 1;
}

static bool parse(Snapshot *snapshot, Unread unread) {
    SnapshotHeader *header = &snapshot->header;
    if (!next_struct(&unread, header, sizeof *header) || !is_bool(&header->kernel_thread))
        return false;
    header->name[TASK_NAME_SIZE - 1] = '\0';
    for (uint32_t i = 0; i < header->n_threads; i++) {
        SnapshotThread thread;
        if (!next_struct(&unread, &thread, sizeof thread))
            return false;
        thread.name[TASK_NAME_SIZE - 1] = '\0';
        g_array_append_val(snapshot->threads, thread);
    }
    const char *program = next_string(&unread);
    snapshot->program = program && *program ? program : NULL;
    const char *command = next_string(&unread);
    snapshot->command = command && *command ? command : NULL;
    for (uint32_t i = 0; i < header->n_mappings; i++) {
        TaskRecord record;
        if (!next_struct(&unread, &record, sizeof record) || !is_bool(&record.map.shared))
            return false;
        record.text = next_string(&unread);
        record.time_ns = header->time_ns;
        if (!record.text || record.map.start >= record.map.end)
            return false;
        g_array_append_val(snapshot->mappings, record);
    }
    return true;
}

Snapshot *snapshot_parse(GBytes *bytes) {
    Snapshot *snapshot = g_new(Snapshot, 1);
    *snapshot = (Snapshot){
        .threads = g_array_new(FALSE, FALSE, sizeof(SnapshotThread)),
        .mappings = g_array_new(FALSE, FALSE, sizeof(TaskRecord)),
        .bytes = g_bytes_ref(bytes),
    };
    size_t size;
    const char *data = g_bytes_get_data(bytes, &size);
    if (data && parse(snapshot, (Unread){data, data + size}))
        return snapshot;
    snapshot_free(snapshot);
    return NULL;
}

void snapshot_free(Snapshot *snapshot) {
    if (!snapshot)
        return;
    g_array_unref(snapshot->threads);
    g_array_unref(snapshot->mappings);
    g_bytes_unref(snapshot->bytes);
    g_free(snapshot);
}
