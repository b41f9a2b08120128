#include "daemon/collect/collector.h"

#include "daemon/log/log.h"
#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/processes/cgroups.h"

typedef struct {
    Collector *collector;
    StoreThreadDone *done;
    void *data;
} Flush;

static void begin_if_ready(Collector *collector) {
    if (!collector->started || collector->loading_kernel ||
        attribution_is_scanning(collector->attribution))
        return;
    bool user_only = slicer_sampler(collector->slicer)->flags & PERF_USER_ONLY;
    if (kernel_map_is_restricted(collector->kernel) && !user_only)
        g_ptr_array_add(
            collector->notices,
            g_strdup("kernel functions get no names, since /proc/kallsyms hides their "
                     "addresses; that takes CAP_SYSLOG and kernel.kptr_restrict below 2"));
    slicer_begin(collector->slicer);
    void (*started)(void *data) = collector->started;
    collector->started = NULL;
    started(collector->started_data);
}

/* The store's thread saves the restored names of generated code, so one more sync is needed. */
static void finish_flushes(Collector *collector) {
    while (collector->flushes.length > 0 &&
           !(collector->restorer && index_restorer_is_busy(collector->restorer))) {
        g_autofree Flush *flush = g_queue_pop_head(&collector->flushes);
        outbox_request(collector->outbox, (StoreThreadRequest){.action = STORE_THREAD_SYNC},
                       flush->done, flush->data);
    }
}

static void on_job_ended(void *data) {
    Collector *collector = data;
    attribution_resume(collector->attribution);
    outbox_advance(collector->outbox);
    finish_flushes(collector);
    begin_if_ready(collector);
}

static void on_flushed(const GError *error, void *data) {
    g_autofree Flush *flush = data;
    Collector *collector = flush->collector;
    if (error || !collector->restorer ||
        (!collector->names_went_missing && !index_restorer_is_busy(collector->restorer))) {
        flush->done(error, flush->data);
        return;
    }
    collector->names_went_missing = false;
    g_queue_push_tail(&collector->flushes, g_steal_pointer(&flush));
    finish_flushes(collector);
}

static void on_names_missing(const MissingNames *image, void *data) {
    Collector *collector = data;
    collector->names_went_missing = true;
    index_restorer_restore(collector->restorer, image);
}

static void on_store_moved(void *data) {
    Collector *collector = data;
    workers_move_store(collector->workers, collector->store_fd);
}

static void on_stall_changed(void *data) {
    Collector *collector = data;
    bool is_stalled = workers_store_is_stalled(collector->workers);
    const char *store = collector->config->store;
    if (is_stalled)
        log_line(LOG_WARNING, "the disk of the store %s is stalled; samples and names wait for it",
                 store);
    else
        log_line(LOG_NOTICE, "the disk of the store %s answers again", store);
    outbox_set_stalled(collector->outbox, is_stalled);
}

static void on_wait_ring_full(void *data) {
    Collector *collector = data;
    if (collector->slicer)
        slicer_drain(collector->slicer);
}

static void on_kernel_loaded(void *data) {
    Collector *collector = data;
    collector->loading_kernel = false;
}

Collector *collector_new(sd_event *loop, const Config *config, const Broker *broker, int store_fd,
                         StoreWriter *writer) {
    Collector *collector = g_new(Collector, 1);
    HeldImages *held_images = held_images_new();
    *collector = (Collector){
        .config = config,
        .workers = workers_new(loop, broker, on_job_ended, collector),
        .held_images = held_images,
        .store_thread = store_thread_new(loop, config, store_fd, writer, held_images),
        .notices = g_ptr_array_new_with_free_func(g_free),
        .loop = loop,
        .broker = broker,
        .store_fd = store_fd,
    };
    collector->kernel = kernel_map_new(collector->workers, held_images);
    collector->attribution =
        attribution_new(config, collector->workers, collector->kernel, collector->held_images);
    Attribution *attribution = collector->attribution;
    collector->restorer = index_restorer_new(&(RestorerParts){
        config, collector->workers, attribution_processes(attribution), collector->kernel,
        attribution_files(attribution), attribution_jit(attribution)});
    collector->waits = waits_new(&(WaitsParts){loop, broker, collector->workers, config,
                                               attribution_processes(attribution), held_images,
                                               on_wait_ring_full, collector});
    collector->outbox =
        outbox_new(loop, config, collector->kernel, attribution_jit(attribution),
                   attribution_moves(attribution), attribution_task_names(attribution),
                   collector->restorer, collector->waits, collector->store_thread);
    store_thread_set_handlers(collector->store_thread,
                              (RepairHandlers){on_store_moved, on_names_missing, collector});
    workers_watch_store(collector->workers, on_stall_changed, collector);
    return collector;
}

void collector_free(Collector *collector) {
    if (!collector)
        return;
    collector_stop(collector);
    sd_event_source_disable_unref(collector->stale_call);
    IndexRestorer *restorer = g_steal_pointer(&collector->restorer);
    finish_flushes(collector);
    workers_free(collector->workers);
    index_restorer_free(restorer);
    attribution_free(collector->attribution);
    outbox_free(collector->outbox);
    waits_free(collector->waits);
    kernel_map_free(collector->kernel);
    store_thread_free(collector->store_thread);
    held_images_free(collector->held_images);
    g_ptr_array_unref(collector->notices);
    g_free(collector);
}

static bool wants_helper(const Config *config) {
    const RuntimeSet interpreters = 1U << RUNTIME_PYTHON | 1U << RUNTIME_RUBY | 1U << RUNTIME_PHP;
    return (config->stacks == STACKS_UNWIND && config->stack_bytes == 0) ||
           (config->stacks != STACKS_NONE && (config->runtimes & interpreters));
}

bool collector_start(Collector *collector, const GArray *events, uint32_t rate_hz,
                     void (*started)(void *data), void *data, GError **error) {
    const Config *config = collector->config;
    SamplerOptions options = {
        .events = events,
        .counts = config->counts,
        .counts_default = !config->names_counts,
        .avoids_cycles = collector->avoids_cycles,
        .rate_hz = rate_hz,
        .stacks = config->stacks,
        .stack_bytes = (uint16_t)(config->stack_bytes ?: AUTO_STACK_BYTES),
        .wants_helper = wants_helper(config),
        .whole_stack_bytes = (uint32_t)(config->stack_bytes ?: HELPER_STACK_BYTES_MAX),
        .ring_memory_bytes = config->ring_memory_bytes,
        .follow = config->follow,
        .cgroup_ids = cgroups_sampled_ids_serve(),
    };
    g_autoptr(GPtrArray) notices = g_ptr_array_new_with_free_func(g_free);
    Sampler *sampler = sampler_open(collector->broker, &options, notices, error);
    if (!sampler)
        return false;
    if (!config->follow && !sysfs_sees_all_pids())
        g_ptr_array_add(notices, g_strdup("the daemon runs in a pid namespace, so tasks outside it "
                                          "are counted as [outside]"));

    collector_stop(collector);
    collector->samples_default = events->len == 0;
    g_ptr_array_unref(collector->notices);
    collector->notices = g_steal_pointer(&notices);
    if (sampler->flags & PERF_HELPER)
        runtimes_use_helper(attribution_runtimes(collector->attribution), collector->broker);
    attribution_follow_execs(collector->attribution, collector->broker);
    collector->slicer = slicer_new(collector, sampler);
    collector->started = started;
    collector->started_data = data;
    collector->loading_kernel = true;
    kernel_map_load(collector->kernel, on_kernel_loaded, collector);
    attribution_rescan(collector->attribution);
    return true;
}

void collector_stop(Collector *collector) {
    collector->started = NULL;
    g_clear_pointer(&collector->slicer, slicer_end);
    attribution_follow_execs(collector->attribution, NULL);
    collector->is_stale = false;
}

static int call_on_stale(G_GNUC_UNUSED sd_event_source *source, void *data) {
    Collector *collector = data;
    collector->on_stale(collector->on_stale_data);
    return 0;
}

void collector_mark_stale(Collector *collector) {
    if (collector->config->follow || !collector->on_stale)
        return;
    collector->is_stale = true;
    collector->stale_call = sd_event_source_disable_unref(collector->stale_call);
    if (sd_event_add_defer(collector->loop, &collector->stale_call, call_on_stale, collector) < 0)
        g_error("cannot add to the event loop");
}

void collector_note_silence(Collector *collector, const SamplerMeter *meter) {
    log_line(LOG_WARNING, "%s does not count: %s", meter->name, meter->silence);
    if (collector->samples_default) {
        collector->avoids_cycles = true;
        collector_mark_stale(collector);
    }
}

/* A reset removes the names of all images that no process maps. While nothing is sampled, exits go
 * unseen, so all processes are forgotten; the next start reads them again. */
static void forget_ended_programs(Collector *collector) {
    Processes *processes = attribution_processes(collector->attribution);
    g_autoptr(GArray) pids = processes_list(processes);
    for (guint i = 0; !collector->slicer && i < pids->len; i++) {
        const Process *process = processes_find(processes, g_array_index(pids, pid_t, i));
        TaskRecord record = {
            .type = TASK_EXIT, .pid = process->pid, .time_ns = kernel_monotonic_ns()};
        for (guint n = process->threads.length;
             n > 0 && (record.tid = process_live_thread(process)); n--)
            processes_apply(processes, &record);
    }
    processes_expire(processes, UINT64_MAX);
    file_namer_forget(attribution_files(collector->attribution));
}

void collector_flush(Collector *collector, StoreThreadRequest request, StoreThreadDone *done,
                     void *data) {
    if (collector->slicer)
        slicer_cut(collector->slicer);
    if (request.action == STORE_THREAD_RESET)
        forget_ended_programs(collector);
    if (request.action <= STORE_THREAD_SEAL) {
        Flush flush = {collector, done, data};
        data = g_memdup2(&flush, sizeof flush);
        done = on_flushed;
    }
    outbox_request(collector->outbox, request, done, data);
}
