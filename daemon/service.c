#include "daemon/service.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "daemon/collect/collector.h"
#include "daemon/config/reload.h"
#include "daemon/control/control.h"
#include "daemon/control/status.h"
#include "daemon/log/log.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

static const int signals_taken[] = {SIGTERM, SIGINT, SIGHUP};

typedef struct {
    Config *config;
    const Broker *broker;
    sd_event *loop;
    Collector *collector;
    uint64_t started_ns;

    GArray *events; /* what is being sampled */
    uint32_t rate_hz;
    bool events_chosen, rate_chosen; /* by a call, so that a reload leaves them */
    bool reload_due;                 /* a signal came while starting */
    bool starting;
    ControlCall *start; /* the call that is waiting for that, if any */
    GQueue deferred;    /* calls that came meanwhile */
    bool ready;

    bool ending;
    GQueue shutdowns;
    GError *failure;
} Service;

static void handle_call(ControlCall *call, void *data);

static json_object *status_of(Service *service) {
    return status_reply(service->collector, service->broker, service->started_ns);
}

static void announce(Service *service, const char *state) {
    sd_notifyf(0, "%sSTATUS=%s", service->ready ? "" : "READY=1\n", state);
    service->ready = true;
    log_line(LOG_INFO, "%s", state);
}

static void announce_sampling(Service *service) {
    const Collector *collector = service->collector;
    for (guint i = 0; i < collector->notices->len; i++)
        log_line(LOG_NOTICE, "%s", (char *)collector->notices->pdata[i]);
    const Sampler *sampler = slicer_sampler(collector->slicer);
    g_autoptr(GString) state = g_string_new("sampling");
    for (uint32_t m = 0; m < sampler->meters->len; m++)
        if (sampler_meter(sampler, m)->variant == 0)
            g_string_append_printf(state, "%s %s", m ? "," : "", sampler_meter(sampler, m)->name);
    g_string_append_printf(state, " on %u CPU%s into %s", sampler->cpus->len,
                           sampler->cpus->len == 1 ? "" : "s", service->config->store);
    announce(service, state->str);
}

static void reload(Service *service, ControlCall *call);

static void restart_if_stale(void *data);

static void run_deferred(Service *service) {
    service->starting = false;
    if (service->reload_due && !service->ending)
        reload(service, NULL);
    while (!service->starting && service->deferred.length > 0)
        handle_call(g_queue_pop_head(&service->deferred), service);
    restart_if_stale(service);
}

static void on_started(void *data) {
    Service *service = data;
    announce_sampling(service);
    if (service->start)
        control_call_reply(g_steal_pointer(&service->start), status_of(service));
    run_deferred(service);
}

static bool start_sampling(Service *service, GArray *events, uint32_t rate_hz, GError **error) {
    if (!collector_start(service->collector, events, rate_hz, on_started, service, error))
        return false;
    g_array_ref(events);
    g_clear_pointer(&service->events, g_array_unref);
    service->events = events;
    service->rate_hz = rate_hz;
    service->starting = true;
    service->collector->on_stale = restart_if_stale;
    service->collector->on_stale_data = service;
    return true;
}

static void restart_if_stale(void *data) {
    Service *service = data;
    if (!service->collector->is_stale || service->starting || service->ending)
        return;
    service->collector->is_stale = false;
    g_autoptr(GError) error = NULL;
    if (!start_sampling(service, service->events, service->rate_hz, &error))
        log_line(LOG_ERR, "cannot open the events again: %s", error->message);
}

/* A setting that the call omits keeps its value while sampling, and else is the configured one. */
static void handle_start(Service *service, ControlCall *call) {
    bool sampling = service->collector->slicer != NULL;
    GArray *events = sampling ? service->events : service->config->events;
    uint32_t rate_hz = sampling ? service->rate_hz : service->config->rate_hz;
    events = call->events && call->events->len ? call->events : events;
    rate_hz = call->rate_hz ? call->rate_hz : rate_hz;

    g_autoptr(GError) error = NULL;
    bool same =
        sampling && rate_hz == service->rate_hz && reload_same_events(events, service->events);
    if (!same && !start_sampling(service, events, rate_hz, &error)) {
        control_call_fail(call, error);
        return;
    }
    service->events_chosen = (sampling && service->events_chosen) || events == call->events;
    service->rate_chosen = (sampling && service->rate_chosen) || call->rate_hz;
    if (same)
        control_call_reply(call, status_of(service));
    else
        service->start = call;
}

typedef struct {
    ControlCall *call;
    json_object *reply;
} Reloaded;

static void on_reloaded(G_GNUC_UNUSED const GError *error, void *data) {
    g_autofree Reloaded *reloaded = data;
    if (reloaded->call)
        control_call_reply(reloaded->call, reloaded->reply);
    else
        json_object_put(reloaded->reply);
}

/* Afterwards `other` is the configuration that is not in force. */
static bool adopt(Service *service, Config *other, GError **error) {
    Slicer *slicer = service->collector->slicer;
    bool restarts = slicer && reload_changes_sampling(service->config, other);
    if (slicer)
        slicer_cut(slicer);
    reload_swap(service->config, other);
    const Config *config = service->config;
    if (!restarts ||
        start_sampling(service, service->events_chosen ? service->events : config->events,
                       service->rate_chosen ? service->rate_hz : config->rate_hz, error))
        return true;
    reload_swap(service->config, other);
    return false;
}

/* `call` is NULL for a signal. */
static void reload(Service *service, ControlCall *call) {
    service->reload_due = false;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) need_restart = g_ptr_array_new();
    g_autoptr(Config) other = reload_read(service->config, need_restart, &error);
    if (!other || !adopt(service, other, &error)) {
        g_autoptr(GError) failure = NULL;
        error_set(&failure, ERROR_FAILED, "%s; the old configuration stays", error->message);
        log_line(LOG_ERR, "%s", failure->message);
        if (call)
            control_call_fail(call, failure);
        return;
    }
    log_line(LOG_INFO, "reloaded the configuration");
    Reloaded *reloaded = g_new(Reloaded, 1);
    *reloaded = (Reloaded){call, json_object_new_object()};
    json_object *keys = json_object_new_array();
    json_object_object_add(reloaded->reply, "need_restart", keys);
    for (guint i = 0; i < need_restart->len; i++) {
        log_line(LOG_WARNING, "the new %s takes effect at a restart",
                 (char *)need_restart->pdata[i]);
        json_object_array_add(keys, json_object_new_string(need_restart->pdata[i]));
    }
    StoreThreadRequest request = {STORE_THREAD_CONFIGURE,
                                  .settings = store_thread_settings(service->config)};
    outbox_request(service->collector->outbox, request, on_reloaded, reloaded);
}

static StoreThreadRequest request_of(const ControlCall *call) {
    return (StoreThreadRequest){.action = call->method == CONTROL_DUMP     ? STORE_THREAD_SYNC
                                          : call->method == CONTROL_SAVE   ? STORE_THREAD_SAVE
                                          : call->method == CONTROL_FORGET ? STORE_THREAD_FORGET
                                          : call->method == CONTROL_RESET  ? STORE_THREAD_RESET
                                                                           : STORE_THREAD_SEAL,
                                .name = call->name,
                                .range = call->range};
}

static void on_flushed(const GError *error, void *call) {
    if (error)
        control_call_fail(call, error);
    else
        control_call_reply(call, NULL);
}

static void on_last_seal(const GError *error, void *data) {
    Service *service = data;
    if (error && !service->failure)
        service->failure = g_error_copy(error);
    sd_event_exit(service->loop, 0);
}

static void refuse_while_ending(ControlCall *call) {
    g_autoptr(GError) error = NULL;
    error_set(&error, ERROR_BUSY, "the daemon is shutting down");
    control_call_fail(call, error);
}

static void end(Service *service) {
    if (service->ending)
        return;
    service->ending = true;
    sd_notify(0, "STOPPING=1");
    collector_stop(service->collector);
    collector_flush(service->collector, (StoreThreadRequest){.action = STORE_THREAD_SEAL},
                    on_last_seal, service);
    if (service->start)
        refuse_while_ending(g_steal_pointer(&service->start));
    run_deferred(service);
}

static void handle_call(ControlCall *call, void *data) {
    Service *service = data;
    Collector *collector = service->collector;
    if (service->starting) {
        g_queue_push_tail(&service->deferred, call);
    } else if (call->method == CONTROL_SHUTDOWN) {
        g_queue_push_tail(&service->shutdowns, call);
        end(service);
    } else if (service->ending) {
        refuse_while_ending(call);
    } else if (call->method == CONTROL_STATUS) {
        control_call_reply(call, status_of(service));
    } else if (call->method == CONTROL_START) {
        handle_start(service, call);
    } else if (call->method == CONTROL_RELOAD) {
        reload(service, call);
    } else {
        if (call->method == CONTROL_STOP && collector->slicer) {
            collector_stop(collector);
            announce(service, "stopped");
        }
        collector_flush(collector, request_of(call), on_flushed, call);
    }
}

static void on_peer_left(void *data) {
    end(data);
}

static int on_signal(sd_event_source *event_source, const struct signalfd_siginfo *info,
                     void *data) {
    (void)event_source;
    Service *service = data;
    /* A private collector has no configuration, and ends with its terminal. */
    if (info->ssi_signo != SIGHUP || service->config->mode == RUN_FOR_RECORD)
        end(service);
    else if (service->starting)
        service->reload_due = true;
    else if (!service->ending)
        reload(service, NULL);
    return 0;
}

static int on_broker_gone(sd_event_source *event_source, int fd, uint32_t events, void *data) {
    (void)fd, (void)events;
    Service *service = data;
    sd_event_source_set_enabled(event_source, SD_EVENT_OFF);
    if (!service->failure)
        error_set(&service->failure, ERROR_FAILED, "the privileged broker process has ended");
    end(service);
    return 0;
}

void service_block_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(signals_taken); i++)
        sigaddset(&signals, signals_taken[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    /* A closed stderr, or a limit on file size, is an error to report and no reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static bool watch(Service *service, GError **error) {
    sd_event *loop = service->loop;
    int result =
        sd_event_add_io(loop, NULL, service->broker->fd, EPOLLRDHUP, on_broker_gone, service);
    for (size_t i = 0; result >= 0 && i < G_N_ELEMENTS(signals_taken); i++)
        result = sd_event_add_signal(loop, NULL, signals_taken[i], on_signal, service);
    if (result >= 0)
        result = sd_event_set_watchdog(loop, true);
    return result >= 0 ||
           FAIL(error, ERROR_FAILED, "cannot set up the event loop: %s", g_strerror(-result));
}

static bool begin(Service *service, Control *control, Startup *startup, GError **error) {
    const Config *config = service->config;
    bool listening = config->mode == RUN_FOR_RECORD
                         ? control_adopt(control, config->control_fd, error)
                         : control_serve(control, g_steal_fd(&startup->listen_fd), error);
    if (!listening || !watch(service, error))
        return false;
    if (!config->paused)
        return start_sampling(service, config->events, config->rate_hz, error);
    announce(service, "stopped; `everprof start` begins sampling");
    return true;
}

/* Calls for a shutdown are answered only once the store is free for the next daemon. */
static void finish(Service *service) {
    json_object *status = service->shutdowns.length > 0 ? status_of(service) : NULL;
    g_clear_pointer(&service->collector, collector_free);
    for (ControlCall *call; (call = g_queue_pop_head(&service->shutdowns));) {
        if (service->failure)
            control_call_fail(call, service->failure);
        else
            control_call_reply(call, json_object_get(status));
    }
    json_object_put(status);
    g_clear_pointer(&service->events, g_array_unref);
}

bool service_run(Config *config, Startup *startup, GError **error) {
    __attribute__((cleanup(sd_event_unrefp))) sd_event *loop = NULL;
    int result = sd_event_default(&loop);
    if (result < 0)
        return FAIL(error, ERROR_FAILED, "cannot make an event loop: %s", g_strerror(-result));
    Service service = {
        .config = config,
        .broker = &startup->broker,
        .loop = loop,
        .collector = collector_new(loop, config, &startup->broker, startup->store_fd,
                                   g_steal_pointer(&startup->writer)),
        .started_ns = kernel_monotonic_ns(),
    };
    g_autoptr(Control) control = control_new(
        loop, startup->readers, &(ControlHandlers){handle_call, on_peer_left}, &service);
    if (begin(&service, control, startup, &service.failure) && (result = sd_event_loop(loop)) < 0 &&
        !service.failure)
        error_set(&service.failure, ERROR_FAILED, "the event loop failed: %s", g_strerror(-result));
    finish(&service);
    if (service.failure)
        g_propagate_error(error, service.failure);
    return !service.failure;
}
