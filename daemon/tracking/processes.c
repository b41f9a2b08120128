#include "daemon/tracking/processes.h"

#include "daemon/tracking/mapping_kinds.h"
#include "kernel-interface/kernel.h"
#include "lib/base/units.h"

#define EXIT_GRACE_NS (2 * NS_PER_SECOND)
/* Between the start time that /proc gives and the time of the fork record. */
#define BIRTH_TOLERANCE_NS NS_PER_SECOND
#define BRIEF_NS NS_PER_SECOND
#define BRIEF_GRACE_NS (10 * NS_PER_MS)

struct Processes {
    GHashTable *processes, *threads; /* by pid and by tid */
    GQueue exited;                   /* exited threads, oldest first */
    GList *unswept; /* the first of them that free_brief_mappings() has not passed */
    AddressSpace *empty;
    SpaceUsage usage;
    uint64_t doubt_until_ns;
    MappedCode *vdso, *anonymous;
    pid_t last_found;
    ProcessObserver observer;
};

void processes_observe(Processes *table, const ProcessObserver *observer) {
    table->observer = *observer;
}

static void end_runtimes(const Processes *table, Process *process) {
    if (process->runtimes)
        table->observer.ended(process, table->observer.data);
}

Process *processes_find(const Processes *table, pid_t pid) {
    return g_hash_table_lookup(table->processes, GINT_TO_POINTER(pid));
}

Process *processes_find_by_code(const Processes *table, const MappedCode *generated) {
    Process *process = processes_find(table, generated->use.pid);
    return process && process->generated == generated ? process : NULL;
}

static Thread *find_thread(const Processes *table, pid_t tid) {
    return g_hash_table_lookup(table->threads, GINT_TO_POINTER(tid));
}

const Process *processes_owner(const Processes *table, pid_t tid) {
    const Thread *thread = find_thread(table, tid);
    return thread ? thread->process : NULL;
}

static void unmark_exited(Processes *table, Thread *thread) {
    if (table->unswept == &thread->exit_link)
        table->unswept = table->unswept->next;
    if (thread->exited_ns)
        g_queue_unlink(&table->exited, &thread->exit_link);
    thread->exited_ns = 0;
}

/* A process goes with its last thread. */
static void remove_thread(Processes *table, Thread *thread) {
    Process *process = thread->process;
    g_hash_table_remove(table->threads, GINT_TO_POINTER(thread->tid));
    g_queue_unlink(&process->threads, &thread->link);
    unmark_exited(table, thread);
    g_free(thread);
    if (process->threads.length > 0)
        return;
    end_runtimes(table, process);
    g_hash_table_remove(table->processes, GINT_TO_POINTER(process->pid));
    program_unref(process->program);
    address_space_unref(process->space);
    mapped_code_unref(process->generated);
    g_free(process);
}

static void remove_process(Processes *table, Process *process) {
    for (guint n = process ? process->threads.length : 0; n > 0; n--)
        remove_thread(table, process->threads.head->data);
}

void processes_forget(Processes *table, pid_t pid) {
    remove_process(table, processes_find(table, pid));
}

Thread *processes_find_thread(const Processes *table, pid_t pid, pid_t tid) {
    Process *process = processes_find(table, pid);
    Thread *thread = find_thread(table, tid);
    if (thread && thread->process == process)
        return thread;
    return process ? process->threads.head->data : NULL;
}

static Process *add_process(Processes *table, pid_t pid) {
    Process *process = g_new(Process, 1);
    *process = (Process){
        .pid = pid, .program = program_new(NULL), .space = address_space_fork(table->empty)};
    g_hash_table_insert(table->processes, GINT_TO_POINTER(pid), process);
    return process;
}

Thread *processes_thread(Processes *table, pid_t pid, pid_t tid) {
    Thread *thread = find_thread(table, tid);
    if (thread && thread->process->pid == pid)
        return thread;
    if (thread)
        remove_thread(table, thread);
    if (g_hash_table_size(table->threads) >= THREADS_MAX)
        return NULL;

    Process *process = processes_find(table, pid);
    thread = g_new(Thread, 1);
    *thread = (Thread){.tid = tid, .process = process ? process : add_process(table, pid)};
    thread->link.data = thread->exit_link.data = thread;
    g_queue_push_head_link(&thread->process->threads, &thread->link);
    g_hash_table_insert(table->threads, GINT_TO_POINTER(tid), thread);
    return thread;
}

Processes *processes_new(MappedCode *vdso) {
    Processes *table = g_new(Processes, 1);
    *table = (Processes){
        .processes = g_hash_table_new(NULL, NULL),
        .threads = g_hash_table_new(NULL, NULL),
        .doubt_until_ns = 1,
        .vdso = mapped_code_ref(vdso),
        .anonymous = mapped_code_new(IMAGE_LABEL, LABEL_ANONYMOUS),
    };
    table->anonymous->anonymous = table->anonymous->moves.movable = true;
    table->empty = address_space_new(&table->usage);
    return table;
}

void processes_free(Processes *table) {
    if (!table)
        return;
    g_autoptr(GList) all = g_hash_table_get_values(table->processes);
    for (GList *item = all; item; item = item->next)
        remove_process(table, item->data);
    g_hash_table_unref(table->processes);
    g_hash_table_unref(table->threads);
    address_space_unref(table->empty);
    mapped_code_unref(table->vdso);
    mapped_code_unref(table->anonymous);
    g_free(table);
}

/* Live threads stay at the head of their process's list. */
static void thread_exit(Processes *table, Thread *thread, uint64_t time_ns) {
    if (thread->exited_ns)
        return;
    thread->exited_ns = MAX(time_ns, 1);
    g_queue_push_tail_link(&table->exited, &thread->exit_link);
    table->unswept = table->unswept ? table->unswept : &thread->exit_link;
    g_queue_unlink(&thread->process->threads, &thread->link);
    g_queue_push_tail_link(&thread->process->threads, &thread->link);
}

static void rename_process(Process *process, const char *name) {
    g_strlcpy(process->name, name, sizeof process->name);
    process->n_renames++;
}

static void rename_thread(Thread *thread, const char *name) {
    g_strlcpy(thread->name, name, sizeof thread->name);
    thread->slice_stamp = 0;
    if (thread->tid == thread->process->pid)
        rename_process(thread->process, name);
}

static void set_program(Process *process, Program *program) {
    program_unref(process->program);
    process->program = program;
}

/* The process keeps its ancestors. */
static void replace_program(Process *process, const char *path) {
    Program *program = program_new(path);
    program_set_parent(program, process->program->parent);
    set_program(process, program);
}

void processes_link_ancestors(const Processes *table, Process *process) {
    for (unsigned n = 0; n < ANCESTORS_MAX && !process->program->parent; n++) {
        Process *parent = processes_find(table, process->parent);
        if (!parent || parent->born_ns > process->born_ns + BIRTH_TICK_NS)
            break;
        program_set_parent(process->program, parent->program);
        process = parent;
    }
}

static int64_t wall_ms_of(uint64_t monotonic_ns) {
    return (kernel_wall_ns() - (int64_t)(kernel_monotonic_ns() - monotonic_ns)) /
           (int64_t)NS_PER_MS;
}

int64_t processes_started_ms(const Processes *table, Process *process) {
    const Process *oldest = process;
    for (unsigned n = 0; n < ANCESTORS_MAX && !oldest->started_ms; n++) {
        const Process *parent = processes_find(table, oldest->parent);
        if (!parent || parent->born_ns > oldest->born_ns + BIRTH_TICK_NS ||
            parent->program->path != oldest->program->path)
            break;
        oldest = parent;
    }
    if (oldest->started_ms || oldest->born_ns)
        process->started_ms =
            oldest->started_ms ?: wall_ms_of(oldest->born_ns - kernel_suspended_ns());
    return process->started_ms;
}

void process_set_runner(Process *process, Runner runner) {
    User user = {runner.is_contained ? USER_IN_CONTAINER : USER_OF_HOST, runner.uid};
    Program *program = process->program;
    bool has_user = program->user_pid == process->pid;
    if (!runner.is_known || (has_user && memcmp(&program->user, &user, sizeof user) == 0))
        return;
    if (has_user && program->path) {
        set_program(process, program = program_copy(program));
        process->n_renames++;
    }
    program->user = user;
    program->user_pid = process->pid;
}

static void set_namespace(Process *process, uint64_t mount_namespace, uint64_t time_ns) {
    if (process->mount_namespace != mount_namespace)
        process->namespace_ns = time_ns;
    process->mount_namespace = mount_namespace;
}

static void set_space(Process *process, AddressSpace *space) {
    address_space_unref(process->space);
    process->space = space;
}

/* Most brief processes are never sampled. Freeing their mappings while those are in the cache gives
 * the next process warm memory, which halves the cost of an exec. */
static void free_brief_mappings(Processes *table, uint64_t now_ns) {
    for (; table->unswept; table->unswept = table->unswept->next) {
        const Thread *thread = table->unswept->data;
        if (thread->exited_ns + BRIEF_GRACE_NS > now_ns)
            break;
        Process *process = thread->process;
        if (thread->slice_stamp == 0 && process->threads.length == 1 &&
            thread->exited_ns < process->changed_ns + BRIEF_NS &&
            !processes_in_doubt(table, process))
            set_space(process, address_space_fork(table->empty));
    }
}

/* On the clock of /proc, and in a later tick than the last process with that pid. */
static uint64_t birth_of(const Processes *table, const TaskRecord *record) {
    const Process *before = processes_find(table, record->pid);
    uint64_t born_ns = record->time_ns + kernel_suspended_ns();
    return before ? MAX(born_ns, before->born_ns + BIRTH_TICK_NS) : born_ns;
}

static void add_generated(Process *process) {
    process->generated = mapped_code_new(IMAGE_LABEL, LABEL_ANONYMOUS);
    process->generated->use.pid = process->pid;
    process->generated->mapping.time_ns =
        process->born_ns - MIN(kernel_suspended_ns(), process->born_ns);
    process->generated->mapping.mount_namespace = process->mount_namespace;
}

static void add_movable(Process *process, uint8_t n) {
    if (!process->generated)
        add_generated(process);
    process->generated->moves.n_movable = (uint8_t)MIN(process->generated->moves.n_movable + n, 2);
}

/* Whatever had the number before has ended, whether or not its exit was recorded. */
static void apply_fork(Processes *table, const TaskRecord *record) {
    bool is_process = record->pid == record->tid;
    uint64_t born_ns = is_process ? birth_of(table, record) : 0;
    if (is_process)
        remove_process(table, processes_find(table, record->pid));
    else if (find_thread(table, record->tid))
        remove_thread(table, find_thread(table, record->tid));
    Thread *thread = processes_thread(table, record->pid, record->tid);
    if (!thread)
        return;
    thread->born_ns = record->time_ns;
    const Thread *creator = find_thread(table, record->parent.tid);
    if (creator && creator != thread && creator->process->pid == record->parent.pid)
        rename_thread(thread, creator->name);
    if (!is_process)
        return;

    Process *process = thread->process, *parent = processes_find(table, record->parent.pid);
    process->born_ns = born_ns;
    process->changed_ns = record->time_ns;
    process->parent = record->parent.pid;
    if (!parent || parent == process)
        return;
    processes_link_ancestors(table, parent);
    process->started_ms = processes_started_ms(table, parent);
    process->trusted_ns = parent->trusted_ns;
    process->mount_namespace = parent->mount_namespace;
    process->namespace_ns = parent->namespace_ns;
    set_program(process, program_fork(parent->program));
    set_space(process, address_space_fork(parent->space));
    if (parent->generated)
        add_movable(process, parent->generated->moves.n_movable);
    if (parent->runtimes)
        table->observer.forked(process, parent, table->observer.data);
}

/* Any thread may exec. The others are ended first, and it takes the main thread's number. */
static void apply_exec(Processes *table, Thread *thread, const TaskRecord *record) {
    Process *process = thread->process;
    for (GList *item = process->threads.head, *next; item; item = next) {
        next = item->next;
        if (item->data != thread)
            thread_exit(table, item->data, record->time_ns);
        if (next && ((Thread *)next->data)->exited_ns)
            break;
    }
    unmark_exited(table, thread);
    g_queue_unlink(&process->threads, &thread->link);
    g_queue_push_head_link(&process->threads, &thread->link);

    end_runtimes(table, process);
    rename_thread(thread, record->text);
    /* What /proc gave after this moment was already the next program's. */
    if (process->program->command_ns > record->time_ns)
        program_set_command(process->program, NULL, 0);
    processes_link_ancestors(table, process);
    replace_program(process, NULL);
    set_space(process, address_space_new(&table->usage));
    g_clear_pointer(&process->generated, mapped_code_unref);
    process->awaits_program = process->awaits_libc = true;
    process->changed_ns = process->trusted_ns = record->time_ns;
    process->started_ms = wall_ms_of(record->time_ns);
}

static MappedCode *code_for(const Processes *table, const Process *process,
                            const TaskRecord *record) {
    /* A 32-bit process has another vDSO than ours. */
    if (g_str_equal(record->text, PATH_VDSO))
        return record->map.end > UINT32_MAX ? mapped_code_ref(table->vdso)
                                            : mapped_code_new(IMAGE_LABEL, "[vdso32]");
    if (g_str_equal(record->text, "[vsyscall]") || g_str_has_prefix(record->text, "[uprobes"))
        return mapped_code_new(IMAGE_LABEL, record->text);
    return mapping_is_anonymous(record) ? mapped_code_ref(table->anonymous)
                                        : mapped_code_new_file(record, process->mount_namespace);
}

/* What was mapped before the C library was loaded with the program, and cannot be unloaded. */
static void classify_file(Process *process, const AddressSpace *space, MappedCode *code,
                          const TaskRecord *record) {
    MappedFileKind kind = mapped_file_kind(code->path, record->map.shared);
    code->moves.permanent = kind >= FILE_RUNTIME || code->path == process->program->path;
    code->moves.movable = kind == FILE_NO_LIBRARY && !code->moves.permanent;
    if (kind != FILE_LIBC || !process->awaits_libc)
        return;
    process->awaits_libc = false;
    const GArray *mappings = address_space_mappings(space);
    for (guint i = 0; i < mappings->len; i++) {
        MappedCode *earlier = g_array_index(mappings, Mapping, i).code;
        if (mapped_code_is_file(earlier) && !earlier->moves.movable)
            earlier->moves.permanent = true;
    }
}

static void map_into(const Processes *table, Process *process, AddressSpace **space,
                     const TaskRecord *record) {
    MappedCode *code = code_for(table, process, record);
    Mapping mapping = {
        record->map.start, record->map.end, record->map.offset, record->time_ns, code, 0};
    if (!mapped_code_is_file(code))
        mapping.offset = 0;
    address_space_map(space, &mapping);
    if (record->time_ns < table->doubt_until_ns)
        process->renewed_ns = 0;
    /* exec maps the program first, and its interpreter after it. */
    if (process->awaits_program && mapped_code_is_file(code)) {
        process->awaits_program = false;
        program_set_path(process->program, code->path);
    }
    if (mapped_code_is_file(code))
        classify_file(process, *space, code, record);
    if (code->moves.movable)
        add_movable(process, 1);
    if (code->runtime && space == &process->space && table->observer.mapped)
        table->observer.mapped(process, &mapping, table->observer.data);
    mapped_code_unref(code);
}

static void apply_command(Process *process, const TaskRecord *record) {
    if (!process || process->changed_ns > record->time_ns)
        return;
    /* If the exec's own record was lost, the process still has the program before. */
    if (process->program->forked_from ||
        (process->program->command && process->program->command_ns < record->time_ns)) {
        replace_program(process, process->program->path);
        process->n_renames++;
    }
    process_set_runner(process, record->command.runner);
    Program *program = process->program;
    if (program->command && record->command.is_partial)
        return;
    program_set_command(program, record->text, 0);
    program->command_is_partial = record->command.is_partial;
}

void processes_apply(Processes *table, const TaskRecord *record) {
    if (record->pid <= 0 || record->tid <= 0)
        return;
    if (record->type == TASK_FORK) {
        free_brief_mappings(table, record->time_ns);
        apply_fork(table, record);
        return;
    }
    if (record->type == TASK_COMMAND) {
        apply_command(processes_find(table, record->pid), record);
        return;
    }
    Thread *thread = processes_thread(table, record->pid, record->tid);
    if (!thread)
        return;
    if (record->type == TASK_EXEC)
        apply_exec(table, thread, record);
    else if (record->type == TASK_RENAME)
        rename_thread(thread, record->text);
    else if (record->type == TASK_EXIT)
        thread_exit(table, thread, record->time_ns);
    else if (record->type == TASK_MAP)
        map_into(table, thread->process, &thread->process->space, record);
    else if (record->type == TASK_NAMESPACE)
        set_namespace(thread->process, record->mount_namespace, record->time_ns);
}

/* Threads that the snapshot lacks have ended, unless they were born after it. */
static void take_threads(Processes *table, const Snapshot *snapshot) {
    const SnapshotHeader *header = &snapshot->header;
    for (guint i = 0; i < snapshot->threads->len; i++) {
        const SnapshotThread *seen = &g_array_index(snapshot->threads, SnapshotThread, i);
        Thread *thread = processes_thread(table, header->pid, seen->tid);
        if (!thread)
            continue;
        rename_thread(thread, seen->name);
        thread->born_ns = MAX(thread->born_ns, header->time_ns);
    }
    Process *process = processes_find(table, header->pid);
    g_autoptr(GList) threads = process ? g_list_copy(process->threads.head) : NULL;
    for (GList *item = threads; item; item = item->next)
        if (((Thread *)item->data)->born_ns < header->time_ns)
            thread_exit(table, item->data, header->time_ns);
}

bool process_was_replaced(const Process *process, uint64_t born_ns) {
    return process->born_ns && born_ns > process->born_ns + BIRTH_TOLERANCE_NS;
}

/* A snapshot may be applied late, after records that are newer than it. Those win. */
void processes_apply_snapshot(Processes *table, const Snapshot *snapshot) {
    const SnapshotHeader *header = &snapshot->header;
    Process *process = processes_find(table, header->pid);
    if (process && MAX(process->changed_ns, process->trusted_ns) > header->time_ns)
        return;
    if (process && process_was_replaced(process, header->born_ns))
        remove_process(table, process);
    take_threads(table, snapshot);
    process = processes_find(table, header->pid);
    if (!process || header->n_threads == 0)
        return;

    rename_process(process, header->name);
    process->born_ns = process->born_ns ? process->born_ns : header->born_ns;
    process->parent = header->parent;
    if (!header->kernel_thread && header->n_mappings == 0)
        return; /* it was on its way out, or may not be looked at */
    set_namespace(process, header->mount_namespace, header->time_ns);
    process->trusted_ns = header->time_ns;
    process->awaits_program = process->awaits_libc = false;
    const char *path = header->kernel_thread ? PATH_KERNEL : snapshot->program;
    if (!process->program->path && path)
        program_set_path(process->program, path);
    if (g_strcmp0(process->program->path, path) != 0) {
        replace_program(process, path);
        g_clear_pointer(&process->generated, mapped_code_unref);
    }
    if (snapshot->command && program_lacks_command(process->program))
        program_set_command(process->program, snapshot->command, header->command_ns);

    AddressSpace *space = address_space_new(&table->usage);
    for (guint i = 0; i < snapshot->mappings->len; i++)
        map_into(table, process, &space, &g_array_index(snapshot->mappings, TaskRecord, i));
    address_space_map_since(&space, process->space, header->time_ns);
    set_space(process, space);
    if (table->observer.rescanned)
        table->observer.rescanned(process, table->observer.data);
}

size_t processes_holding(const Processes *table, Holding holding) {
    return holding == HOLDING_MAPPINGS     ? table->usage.mappings
           : holding == HOLDING_PATH_BYTES ? table->usage.path_bytes + programs_excess_bytes()
                                           : g_hash_table_size(table->threads);
}

size_t process_holding(const Process *process, Holding holding) {
    SpaceUsage share = address_space_share(process->space);
    return holding == HOLDING_MAPPINGS ? share.mappings
           : holding == HOLDING_PATH_BYTES
               ? share.path_bytes + path_excess_bytes(process->program->path) +
                     path_excess_bytes(process->program->command)
               : process->threads.length;
}

void processes_drop_mappings(Processes *table, Process *process) {
    set_space(process, address_space_new_overflowed(&table->usage));
    process->awaits_program = false;
    if (path_excess_bytes(process->program->command) > 0)
        program_set_command(process->program, NULL, 0);
    if (path_excess_bytes(process->program->path) > 0)
        set_program(process, program_new(NULL));
}

void processes_drop_threads(Processes *table, Process *process, size_t n) {
    for (n = MIN(n, process->threads.length); n > 0; n--) {
        Thread *last = process->threads.tail->data;
        remove_thread(table, last->exited_ns ? last : process->threads.head->data);
    }
}

void processes_doubt(Processes *table, uint64_t until_ns) {
    table->doubt_until_ns = MAX(table->doubt_until_ns, until_ns);
}

bool processes_in_doubt(const Processes *table, const Process *process) {
    return process->trusted_ns < table->doubt_until_ns;
}

void processes_renew(Processes *table, Process *process) {
    if (process->renewed_ns == table->doubt_until_ns || !processes_in_doubt(table, process))
        return;
    process->renewed_ns = table->doubt_until_ns;
    AddressSpace *before = address_space_fork(process->space);
    const GArray *mappings = address_space_mappings(before);
    for (guint i = 0; i < mappings->len; i++) {
        Mapping own = g_array_index(mappings, Mapping, i);
        const MappedCode *code = own.code;
        if (!mapped_code_is_file(code) || (code->mapping.time_ns >= table->doubt_until_ns &&
                                           (!code->check.doubted || code->use.pid == process->pid)))
            continue;
        own.code = mapped_code_new_doubted(code, process->pid, table->doubt_until_ns);
        address_space_map(&process->space, &own);
        mapped_code_unref(own.code);
    }
    address_space_unref(before);
}

const Mapping *processes_mapping(Processes *table, Process *process, uint64_t address) {
    processes_renew(table, process);
    return address_space_find(process->space, address);
}

void processes_expire(Processes *table, uint64_t now_ns) {
    for (Thread *thread; (thread = g_queue_peek_head(&table->exited));) {
        if (thread->exited_ns + EXIT_GRACE_NS > now_ns)
            break;
        remove_thread(table, thread);
    }
}

GArray *processes_list(const Processes *table) {
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->processes);
    for (void *process; g_hash_table_iter_next(&iterator, NULL, &process);)
        g_array_append_val(pids, ((Process *)process)->pid);
    return pids;
}

pid_t process_live_thread(const Process *process) {
    if (!process)
        return 0;
    /* The oldest is the least likely to have gone by the time that a worker asks. */
    pid_t oldest = 0;
    for (GList *item = process->threads.head; item && !((Thread *)item->data)->exited_ns;
         item = item->next)
        oldest = ((Thread *)item->data)->tid;
    return oldest;
}

const Process *processes_search(Processes *table,
                                bool (*matches)(const Process *process, void *data), void *data) {
    void *process = processes_find(table, table->last_found);
    if (process && matches(process, data))
        return process;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->processes);
    while (g_hash_table_iter_next(&iterator, NULL, &process)) {
        if (matches(process, data)) {
            table->last_found = ((Process *)process)->pid;
            return process;
        }
    }
    return NULL;
}
