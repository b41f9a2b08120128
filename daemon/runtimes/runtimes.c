#include "daemon/runtimes/runtimes.h"

#include "daemon/log/log.h"
#include "daemon/naming/file_jobs.h"
#include "daemon/runtimes/interpreted.h"
#include "daemon/runtimes/jvm.h"
#include "daemon/runtimes/node.h"
#include "kernel-interface/kernel.h"

static const Runtime *const supported[N_RUNTIME_KINDS] = {
    [RUNTIME_PYTHON] = &interpreted_runtime, [RUNTIME_RUBY] = &interpreted_runtime,
    [RUNTIME_PHP] = &interpreted_runtime,    [RUNTIME_JAVA] = &runtime_jvm,
    [RUNTIME_NODE] = &node_runtime,
};

struct Runtimes {
    const Config *config;
    Workers *workers;
    Processes *processes;
    void *shared[N_RUNTIME_KINDS];
    GQueue to_poll;
    GPtrArray *notices;
    uint64_t last_serial;
    unsigned n_processes;
    uint64_t hurry_ns;
};

/* Kinds with one Runtime keep what they share under the first of them. */
static void **shared_of(Runtimes *runtimes, RuntimeKind kind) {
    RuntimeKind first = 0;
    while (supported[first] != supported[kind])
        first++;
    return &runtimes->shared[first];
}

RuntimeProcess *runtime_process_ref(RuntimeProcess *process) {
    process->references++;
    return process;
}

void runtime_process_unref(RuntimeProcess *process) {
    if (!process || --process->references > 0)
        return;
    if (process->runtime->free)
        process->runtime->free(process);
    process->runtimes->n_processes--;
    mapped_code_unref(process->file.code);
    g_free(process);
}

const Process *runtime_process(const RuntimeProcess *process) {
    return process->has_ended ? NULL : processes_find(process->runtimes->processes, process->pid);
}

static bool is_same_file(const MappedCode *a, const MappedCode *b) {
    return a->mapping.inode == b->mapping.inode && a->mapping.device == b->mapping.device;
}

/* V8 maps a part of its own file a second time, so only the first mapping of a file counts. */
static void attach(Runtimes *runtimes, Process *process, const Mapping *mapping,
                   const RuntimeProcess *parent) {
    RuntimeKind kind = mapping->code->runtime;
    if (!supported[kind] || !runtime_set_has(runtimes->config->runtimes, kind) ||
        runtimes->n_processes >= RUNTIME_PROCESSES_MAX)
        return;
    RuntimeProcess **end = &process->runtimes;
    for (unsigned n = 1; *end; end = &(*end)->next, n++)
        if (is_same_file((*end)->file.code, mapping->code) || n == RUNTIMES_PER_PROCESS_MAX)
            return;
    RuntimeProcess *attached = *end = g_new(RuntimeProcess, 1);
    *attached = (RuntimeProcess){
        .runtime = supported[kind],
        .runtimes = runtimes,
        .shared = *shared_of(runtimes, kind),
        .pid = process->pid,
        .file = *mapping,
        .serial = ++runtimes->last_serial,
        .is_refused = parent && parent->is_refused,
        .references = 1,
    };
    mapped_code_ref(mapping->code);
    runtimes->n_processes++;
    if (attached->runtime->attach)
        attached->runtime->attach(attached, parent);
}

static void end_first(RuntimeProcess **list) {
    RuntimeProcess *ended = *list;
    *list = g_steal_pointer(&ended->next);
    ended->has_ended = true;
    if (ended->runtime->ended)
        ended->runtime->ended(ended);
    runtime_process_unref(ended);
}

static void on_ended(Process *process, G_GNUC_UNUSED void *runtimes) {
    while (process->runtimes)
        end_first(&process->runtimes);
}

static void on_forked(Process *process, const Process *parent, void *runtimes) {
    for (const RuntimeProcess *inherited = parent->runtimes; inherited; inherited = inherited->next)
        attach(runtimes, process, &inherited->file, inherited);
}

/* Apache unloads its modules and loads them again, when it starts and when it reloads. */
static bool is_loaded_again(const Mapping *old, const Mapping *now) {
    return is_same_file(old->code, now->code) && old->offset == now->offset &&
           old->end - old->start == now->end - now->start && old->start != now->start;
}

static void on_mapped(Process *process, const Mapping *mapping, void *runtimes) {
    for (RuntimeProcess **list = &process->runtimes; *list;) {
        if (is_loaded_again(&(*list)->file, mapping))
            end_first(list);
        else
            list = &(*list)->next;
    }
    attach(runtimes, process, mapping, NULL);
}

/* Records may have been lost, so the process may have run another program since. */
static void on_rescanned(Process *process, void *runtimes) {
    for (RuntimeProcess **list = &process->runtimes; *list;) {
        const Mapping *now = address_space_find(process->space, (*list)->file.start);
        if (now && is_same_file(now->code, (*list)->file.code) &&
            now->start - now->offset == (*list)->file.start - (*list)->file.offset)
            list = &(*list)->next;
        else
            end_first(list);
    }
    const GArray *mappings = address_space_mappings(process->space);
    /* A second mapping of a part of the file begins further into it than the loader's. */
    for (guint i = 0; i < mappings->len; i++) {
        const Mapping *first = &g_array_index(mappings, Mapping, i);
        if (!first->code->runtime)
            continue;
        for (guint j = i + 1; j < mappings->len; j++) {
            const Mapping *other = &g_array_index(mappings, Mapping, j);
            if (is_same_file(other->code, first->code) && other->offset < first->offset)
                first = other;
        }
        attach(runtimes, process, first, NULL);
    }
}

void runtimes_meet(Runtimes *runtimes, pid_t pid, const Mapping *mapping) {
    Process *process = processes_find(runtimes->processes, pid);
    const Mapping *now = process ? address_space_find(process->space, mapping->start) : NULL;
    if (now && now->code == mapping->code)
        attach(runtimes, process, now, NULL);
}

Runtimes *runtimes_new(const Config *config, Workers *workers, Processes *processes) {
    Runtimes *runtimes = g_new(Runtimes, 1);
    *runtimes =
        (Runtimes){config, workers, processes, .notices = g_ptr_array_new_with_free_func(g_free),
                   .hurry_ns = UINT64_MAX};
    if (config->stacks == STACKS_NONE)
        return runtimes;
    for (RuntimeKind kind = RUNTIME_NONE + 1; kind < N_RUNTIME_KINDS; kind++)
        if (supported[kind] && supported[kind]->start && runtime_set_has(config->runtimes, kind) &&
            !*shared_of(runtimes, kind))
            *shared_of(runtimes, kind) = supported[kind]->start(runtimes);
    processes_observe(processes,
                      &(ProcessObserver){on_mapped, on_forked, on_rescanned, on_ended, runtimes});
    return runtimes;
}

void runtimes_free(Runtimes *runtimes) {
    if (!runtimes)
        return;
    g_autoptr(GArray) pids = processes_list(runtimes->processes);
    for (guint i = 0; i < pids->len; i++)
        on_ended(processes_find(runtimes->processes, g_array_index(pids, pid_t, i)), runtimes);
    processes_observe(runtimes->processes, &(ProcessObserver){0});
    g_queue_clear_full(&runtimes->to_poll, (GDestroyNotify)runtime_process_unref);
    for (RuntimeKind kind = RUNTIME_NONE + 1; kind < N_RUNTIME_KINDS; kind++)
        if (runtimes->shared[kind])
            supported[kind]->stop(runtimes->shared[kind]);
    g_ptr_array_unref(runtimes->notices);
    g_free(runtimes);
}

void runtimes_use_helper(Runtimes *runtimes, const Broker *broker) {
    for (RuntimeKind kind = RUNTIME_NONE + 1; kind < N_RUNTIME_KINDS; kind++)
        if (runtimes->shared[kind] && supported[kind]->use_helper)
            supported[kind]->use_helper(runtimes->shared[kind], broker);
}

void runtimes_take_note(Runtimes *runtimes, const void *bytes, size_t size, uint64_t time_ns) {
    for (RuntimeKind kind = RUNTIME_NONE + 1; kind < N_RUNTIME_KINDS; kind++)
        if (runtimes->shared[kind] && supported[kind]->take_note)
            supported[kind]->take_note(runtimes->shared[kind], bytes, size, time_ns);
}

void runtimes_begin(Process *process, Unwind *unwind, const Sample *sample) {
    for (RuntimeProcess *each = process->runtimes; each && !unwind->runtime; each = each->next)
        if (!each->is_refused &&
            (!each->runtime->begin || each->runtime->begin(each, unwind, sample)))
            unwind->runtime = each;
}

void runtime_want_poll(RuntimeProcess *process) {
    if (!process->wants_poll)
        g_queue_push_tail(&process->runtimes->to_poll, runtime_process_ref(process));
    process->wants_poll = true;
}

void runtimes_poll(Runtimes *runtimes) {
    for (guint n = runtimes->to_poll.length; n > 0; n--) {
        RuntimeProcess *process = g_queue_pop_head(&runtimes->to_poll);
        if (process->is_asking) {
            g_queue_push_tail(&runtimes->to_poll, process);
            continue;
        }
        process->wants_poll = false;
        if (!process->is_refused)
            process->runtime->poll(process);
        runtime_process_unref(process);
    }
}

static void on_answered(const JobResult *result, GBytes *bytes, void *data) {
    RuntimeProcess *process = data;
    process->is_asking = false;
    process->n_answers++;
    process->runtime->answered(process, result->outcome, bytes);
    runtime_process_unref(process);
}

void runtime_ask(RuntimeProcess *process, QuestionNeeds needs, const void *question, size_t size) {
    g_assert(!process->is_asking && size <= RUNTIME_QUESTION_BYTES_MAX);
    Runtimes *runtimes = process->runtimes;
    g_autofree Job *job = g_malloc0(offsetof(Job, runtime.question) + size);
    job->type = JOB_RUNTIME;
    job->runtime.kind = process->file.code->runtime;
    job->runtime.pid = process->pid;
    job->runtime.serial = process->serial;
    job->runtime.needs_file = needs & NEEDS_FILE;
    job->runtime.needs_memory = needs & NEEDS_MEMORY;
    job->runtime.offset = process->file.code->mapping.offset;
    if (needs & NEEDS_FILE)
        mapped_file_describe(runtimes->processes, process->file.code, process->pid,
                             &job->runtime.file);
    job->runtime.file.tid = process_live_thread(runtime_process(process));
    job->runtime.size = (uint32_t)size;
    if (size > 0)
        memcpy(job->runtime.question, question, size);
    process->is_asking = true;
    process->asked_ns = kernel_monotonic_ns();
    workers_submit(runtimes->workers, job, URGENT, on_answered, runtime_process_ref(process));
}

void runtime_hurry(RuntimeProcess *process, uint64_t within_ns) {
    process->runtimes->hurry_ns = MIN(process->runtimes->hurry_ns, within_ns);
}

uint64_t runtimes_take_hurry(Runtimes *runtimes) {
    uint64_t hurry_ns = runtimes->hurry_ns;
    runtimes->hurry_ns = UINT64_MAX;
    return hurry_ns;
}

void runtime_refuse(RuntimeProcess *process, const char *why) {
    process->is_refused = true;
    process->n_answers++;
    GPtrArray *notices = process->runtimes->notices;
    if (!why || notices->len >= RUNTIME_NOTICES_MAX)
        return;
    g_autofree char *notice =
        g_strdup_printf("%s gets only native frames: %s", process->file.code->path, why);
    if (g_ptr_array_find_with_equal_func(notices, notice, g_str_equal, NULL))
        return;
    log_line(LOG_WARNING, "%s", notice);
    g_ptr_array_add(notices, g_steal_pointer(&notice));
}

bool runtime_is_recorded(const RuntimeProcess *process) {
    return process->runtimes->config->follow != 0;
}

const GPtrArray *runtimes_notices(const Runtimes *runtimes) {
    return runtimes->notices;
}
