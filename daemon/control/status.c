#include "daemon/control/status.h"

#include <unistd.h>

#include "daemon/config/filter.h"
#include "kernel-interface/bpf/requirements.h"
#include "kernel-interface/kernel.h"
#include "lib/base/text.h"

static json_object *text_value(const char *text) {
    g_autofree char *printable = text ? text_printable(text) : NULL;
    return printable ? json_object_new_string(printable) : NULL;
}

static json_object *time_value(int64_t time_ns) {
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(time_ns / (int64_t)NS_PER_SECOND);
    g_autofree char *text = time_ns ? g_date_time_format_iso8601(time) : NULL;
    return text_value(text);
}

static void add_number(json_object *object, const char *key, uint64_t value) {
    json_object_object_add(object, key, json_object_new_uint64(value));
}

static void add_seconds(json_object *object, const char *key, uint64_t ns) {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    double seconds = (double)ns / NS_PER_SECOND;
    g_ascii_formatd(text, sizeof text, "%.3f", seconds);
    json_object_object_add(object, key, json_object_new_double_s(seconds, text));
}

/* The meters of one event, on a hybrid CPU, follow one another and make one entry. */
static json_object *events_value(const Slicer *slicer) {
    json_object *events = json_object_new_array();
    const Sampler *sampler = slicer ? slicer_sampler(slicer) : NULL;
    for (uint32_t m = 0; sampler && m < sampler->meters->len;) {
        const SamplerMeter *meter = sampler_meter(sampler, m);
        uint64_t samples = 0;
        const char *silence = NULL;
        while (m < sampler->meters->len &&
               g_str_equal(sampler_meter(sampler, m)->name, meter->name)) {
            silence = silence ?: sampler_meter(sampler, m)->silence;
            samples += slicer_meter_samples(slicer, m++);
        }
        json_object *event = json_object_new_object();
        json_object_object_add(event, "name", text_value(meter->name));
        add_number(event, "period", meter->pace.period);
        json_object_object_add(
            event, "rate", meter->pace.rate_hz ? json_object_new_int64(meter->pace.rate_hz) : NULL);
        add_number(event, "samples", samples);
        if (silence)
            json_object_object_add(event, "error", text_value(silence));
        json_object_array_add(events, event);
    }
    return events;
}

/* Null unless the settings call for it. */
static json_object *helper_value(const Slicer *slicer) {
    const Sampler *sampler = slicer ? slicer_sampler(slicer) : NULL;
    bool is_active = sampler && (sampler->flags & PERF_HELPER);
    if (!sampler || (!is_active && !sampler->helper_refusal.text[0]))
        return NULL;
    json_object *helper = json_object_new_object();
    json_object_object_add(helper, "active", json_object_new_boolean(is_active));
    json_object_object_add(helper, "reason",
                           text_value(is_active ? NULL : sampler->helper_refusal.text));
    json_object_object_add(helper, "missing", text_value(is_active ? NULL : HELPER_GIVES));
    return helper;
}

/* Null while nothing is sampled, or waits are turned off. */
static json_object *waits_value(const Collector *collector) {
    WaitsStatus status = waits_status(collector->waits);
    if (!collector->slicer || g_strcmp0(status.why_none, NO_WAITS_OFF) == 0)
        return NULL;
    json_object *waits = json_object_new_object();
    json_object_object_add(waits, "active", json_object_new_boolean(!status.why_none));
    json_object_object_add(waits, "reason", text_value(status.why_none));
    add_seconds(waits, "interval_seconds", status.interval_ns);
    add_number(waits, "looks", status.looks);
    add_number(waits, "stacks", status.stacks);
    add_number(waits, "threads", status.waiting);
    return waits;
}

/* /proc counts in ticks, which is too coarse for all but the children that have ended. */
static void add_own_cost(json_object *report, const Collector *collector, const Broker *broker) {
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_array_append_vals(pids, (pid_t[]){getpid(), broker->pid}, 2);
    workers_list_processes(collector->workers, pids);
    pid_t looker = waits_status(collector->waits).pid;
    g_array_append_vals(pids, &looker, looker ? 1 : 0);
    uint64_t cpu_ns = 0, memory_bytes = 0;
    for (guint i = 0; i < pids->len; i++) {
        ProcessCost cost = procfs_read_cost(g_array_index(pids, pid_t, i));
        cpu_ns += kernel_cpu_time_ns(g_array_index(pids, pid_t, i)) + cost.children_cpu_ns;
        memory_bytes += cost.resident_bytes;
    }
    uint64_t ring_bytes =
        collector->slicer ? sampler_ring_bytes(slicer_sampler(collector->slicer)) : 0;
    add_seconds(report, "cpu_seconds", cpu_ns);
    add_number(report, "memory_bytes",
               memory_bytes - MIN(procfs_resident_ring_bytes(), memory_bytes));
    add_number(report, "ring_bytes", ring_bytes);
}

static void add_forecast(json_object *report, Forecast forecast) {
    add_seconds(report, "fit_seconds", forecast.span_ns);
    add_seconds(report, "fit_unfolded_seconds", forecast.detail_ns);
    if (forecast.span_ns == 0) {
        json_object_object_add(report, "fit_seconds", NULL);
        json_object_object_add(report, "fit_unfolded_seconds", NULL);
    }
}

static void add_texts(json_object *notices, const GPtrArray *texts) {
    for (guint i = 0; i < texts->len; i++)
        json_object_array_add(notices, text_value(texts->pdata[i]));
}

static void add_silences(json_object *notices, const Sampler *sampler) {
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        const SamplerMeter *meter = sampler_meter(sampler, m);
        if (!meter->silence)
            continue;
        g_autofree char *text =
            g_strdup_printf("%s does not count: %s; use cpu-clock", meter->name, meter->silence);
        json_object_array_add(notices, text_value(text));
    }
}

static void add_refusals(json_object *notices, const RetentionStatus *store) {
    const struct {
        uint64_t n;
        const char *text;
    } refusals[] = {
        {store->refused_names,
         "the names or unwind data of some images did not fit in the store, "
         "so the least sampled are unnamed or their stacks are cut; raise max-size"},
        {store->refused_binaries, "some binaries did not fit in the store, so their lines last "
                                  "only as long as their files; raise max-size"},
        {store->refused_images, "the store has the most images that it may, so the least "
                                "sampled are unnamed; lower max-age"},
        {store->lost, "some slices were too large for the store, so their samples are counted as "
                      "lost; raise max-size, or shorten slice"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++)
        if (refusals[i].n > 0)
            json_object_array_add(notices, text_value(refusals[i].text));
}

static void add_repairs(json_object *notices, const RepairStatus *repairs) {
    g_autofree char *removed = g_strdup_printf(
        "%" G_GUINT64_FORMAT " samples were removed from the store, and are counted as lost; to "
        "free disk space, lower max-size or run `everprof reset`",
        repairs->removed);
    const char *texts[] = {
        repairs->has_moved ? "the store was removed, moved or replaced, and goes on at its path"
                           : NULL,
        repairs->has_put_back_journal
            ? "the journal was removed from the store, and has been put back"
            : NULL,
        repairs->removed ? removed : NULL,
        repairs->has_lost_names
            ? "the names of some images were missing from the store, and are saved again where "
              "their files are still there; `everprof check` lists the others"
            : NULL,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i])
            json_object_array_add(notices, text_value(texts[i]));
}

json_object *status_reply(Collector *collector, const Broker *broker, uint64_t started_ns) {
    Slicer *slicer = collector->slicer;
    if (slicer)
        slicer_drain(slicer);
    const Config *config = collector->config;
    const Totals *totals = &collector->totals;
    StoreThreadStatus store_thread = store_thread_status(collector->store_thread);
    RetentionStatus store = store_thread.store;
    g_autofree char *problem = store_thread.problem;
    if (!problem && workers_store_is_stalled(collector->workers))
        problem = g_strdup("the store's disk is stalled; samples and names wait for it");

    json_object *report = json_object_new_object();
    json_object_object_add(report, "version", text_value(EVERPROF_VERSION));
    add_number(report, "pid", (uint64_t)getpid());
    json_object_object_add(report, "state", text_value(slicer ? "sampling" : "stopped"));
    json_object_object_add(report, "events", events_value(slicer));
    add_number(report, "cpus", slicer ? slicer_sampler(slicer)->cpus->len : 0);
    json_object_object_add(report, "helper", helper_value(slicer));
    json_object_object_add(report, "waits", waits_value(collector));
    add_number(report, "samples", totals->samples + (slicer ? slicer_open_samples(slicer) : 0));
    add_number(report, "lost", totals->lost + store_thread.lost + store.lost);
    add_number(report, "throttled", totals->throttled);
    add_seconds(report, "uptime_seconds", kernel_monotonic_ns() - started_ns);
    add_own_cost(report, collector, broker);
    g_autofree char *path = g_canonicalize_filename(config->store, NULL);
    json_object_object_add(report, "store", text_value(path));
    add_number(report, "store_bytes", store.bytes);
    add_number(report, "store_max_bytes", config->max_bytes);
    json_object_object_add(report, "from", time_value(store.from_ns));
    json_object_object_add(report, "to", time_value(store.to_ns));
    add_forecast(report, store.forecast);
    add_number(report, "store_refusals",
               store.refused_names + store.refused_binaries + store.refused_images);
    json_object_object_add(report, "store_error", text_value(problem));
    json_object *notices = json_object_new_array();
    add_texts(notices, collector->notices);
    if (slicer)
        add_silences(notices, slicer_sampler(slicer));
    add_texts(notices, runtimes_notices(attribution_runtimes(collector->attribution)));
    g_autoptr(GPtrArray) unmatched = filter_describe_unmatched(config);
    add_texts(notices, unmatched);
    add_refusals(notices, &store);
    add_repairs(notices, &store_thread.repairs);
    json_object_object_add(report, "notices", notices);

    json_object *reply = json_object_new_object();
    json_object_object_add(reply, "status", report);
    return reply;
}
