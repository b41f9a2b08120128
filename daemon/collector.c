#include "daemon/collector.h"

#include "kernel-interface/cgroups.h"
#include "kernel-interface/sysfs.h"

static void begin_if_ready(Collector *collector) {
    if (!collector->started || collector->loading_kernel ||
        attribution_is_scanning(collector->pipeline.attribution))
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

static void on_progress(void *data) {
    Collector *collector = data;
    attribution_resume(collector->pipeline.attribution);
    outbox_advance(collector->pipeline.outbox);
    begin_if_ready(collector);
}

static void on_kernel_loaded(void *data) {
    Collector *collector = data;
    collector->loading_kernel = false;
    begin_if_ready(collector);
}

Collector *collector_new(sd_event *loop, const Config *config, const Broker *broker, int store_fd,
                         StoreWriter *writer) {
    Collector *collector = g_new(Collector, 1);
    *collector = (Collector){
        .pipeline.config = config,
        .pool = pool_new(loop, broker),
        .keeper = keeper_new(loop, config, store_fd, writer),
        .notices = g_ptr_array_new_with_free_func(g_free),
        .loop = loop,
        .broker = broker,
    };
    collector->kernel = kernel_map_new(collector->pool);
    collector->pipeline.attribution =
        attribution_new(config, collector->pool, collector->kernel, on_progress, collector);
    collector->pipeline.outbox = outbox_new(
        loop, config, collector->kernel, attribution_jit(collector->pipeline.attribution),
        attribution_moves(collector->pipeline.attribution), collector->keeper);
    return collector;
}

void collector_free(Collector *collector) {
    if (!collector)
        return;
    collector_stop(collector);
    pool_free(collector->pool);
    attribution_free(collector->pipeline.attribution);
    outbox_free(collector->pipeline.outbox);
    kernel_map_free(collector->kernel);
    keeper_free(collector->keeper);
    g_ptr_array_unref(collector->notices);
    g_free(collector);
}

bool collector_start(Collector *collector, const GArray *events, uint32_t rate_hz,
                     void (*started)(void *data), void *data, GError **error) {
    const Config *config = collector->pipeline.config;
    SamplerOptions options = {
        .events = events,
        .rate_hz = rate_hz,
        .stacks = config->stacks,
        .stack_bytes = (uint16_t)config->stack_bytes,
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
    g_ptr_array_unref(collector->notices);
    collector->notices = g_steal_pointer(&notices);
    collector->slicer = slicer_new(collector->loop, &collector->pipeline, sampler);
    collector->started = started;
    collector->started_data = data;
    collector->loading_kernel = true;
    kernel_map_load(collector->kernel, on_kernel_loaded, collector);
    attribution_rescan(collector->pipeline.attribution);
    return true;
}

void collector_stop(Collector *collector) {
    collector->started = NULL;
    g_clear_pointer(&collector->slicer, slicer_end);
}

void collector_flush(Collector *collector, KeeperRequest request, KeeperDone *done, void *data) {
    if (collector->slicer)
        slicer_cut(collector->slicer);
    outbox_request(collector->pipeline.outbox, request, done, data);
}
