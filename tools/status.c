/* everprof status: what the daemon is doing, and what it costs. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "tools/cli/commands.h"
#include "tools/cli/daemon_call.h"
#include "tools/cli/output.h"

static double status_real(json_object *status, const char *field) {
    return json_object_get_double(json_object_object_get(status, field));
}

static GDateTime *status_time(json_object *status, const char *field) {
    return g_date_time_new_from_iso8601(status_text(status, field), NULL);
}

G_GNUC_PRINTF(3, 4) static void print_row(FILE *out, const char *label, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = text_printable(value);
    fprintf(out, "%-9s %s\n", label, printable);
}

static void print_events(FILE *out, json_object *status) {
    for (size_t i = 0; i < status_list_length(status, "events"); i++) {
        json_object *event = status_list_item(status, "events", i);
        uint64_t rate_hz = status_number(event, "rate");
        g_autofree char *rate = g_strdup_printf(" (%" PRIu64 " Hz)", rate_hz);
        print_row(out, i ? "" : "events:", "%s, period %" PRIu64 "%s, %" PRIu64 " samples",
                  status_text(event, "name"), status_number(event, "period"), rate_hz ? rate : "",
                  status_number(event, "samples"));
    }
}

static void print_helper(FILE *out, json_object *status) {
    json_object *helper = json_object_object_get(status, "helper");
    if (json_object_get_boolean(json_object_object_get(helper, "active"))) {
        print_row(out, "helper:", "running in the kernel");
    } else if (helper) {
        print_row(out, "helper:", "not running in the kernel: %s", status_text(helper, "reason"));
        print_row(out, "missing:", "%s", status_text(helper, "missing"));
    }
}

static void print_waits(FILE *out, json_object *status) {
    json_object *waits = json_object_object_get(status, "waits");
    if (json_object_get_boolean(json_object_object_get(waits, "active")))
        print_row(out, "waits:", "a look every %g s; %.0f threads are waiting",
                  json_object_get_double(json_object_object_get(waits, "interval_seconds")),
                  json_object_get_double(json_object_object_get(waits, "threads")));
    else if (waits)
        print_row(out, "waits:", "not sampled, since %s", status_text(waits, "reason"));
}

static void print_cost(FILE *out, json_object *status) {
    double cpu_seconds = status_real(status, "cpu_seconds");
    double uptime_seconds = status_real(status, "uptime_seconds");
    g_autofree char *cpu = duration_format((uint64_t)(cpu_seconds * NS_PER_SECOND));
    g_autofree char *uptime = duration_format((uint64_t)(uptime_seconds * NS_PER_SECOND));
    g_autofree char *memory = size_format(status_number(status, "memory_bytes"));
    g_autofree char *rings = size_format(status_number(status, "ring_bytes"));
    print_row(out, "daemon:", "version %s, pid %" PRIu64 ", up %s", status_text(status, "version"),
              status_number(status, "pid"), uptime);
    print_row(out, "cpu:", "%s (%.2f%% of one CPU)", cpu,
              uptime_seconds > 0 ? 100 * cpu_seconds / uptime_seconds : 0);
    print_row(out, "memory:", "%s, and %s of rings for %" PRIu64 " CPUs", memory, rings,
              status_number(status, "cpus"));
}

static char *local_time_text(GDateTime *time) {
    g_autoptr(GDateTime) local = g_date_time_to_local(time);
    return g_date_time_format(local, "%F %T %Z");
}

static void print_store(FILE *out, json_object *status) {
    g_autofree char *size = size_format(status_number(status, "store_bytes"));
    g_autofree char *cap = size_format(status_number(status, "store_max_bytes"));
    print_row(out, "store:", "%s, %s of at most %s", status_text(status, "store"), size, cap);
    g_autoptr(GDateTime) from = status_time(status, "from");
    g_autoptr(GDateTime) to = status_time(status, "to");
    if (from && to) {
        g_autofree char *first = local_time_text(from);
        g_autofree char *last = local_time_text(to);
        GTimeSpan span_us = g_date_time_difference(to, from);
        g_autofree char *span = duration_format((uint64_t)MAX(span_us, 0) * NS_PER_US);
        print_row(out, "span:", "%s to %s (%s)", first, last, span);
    } else {
        print_row(out, "span:", "nothing stored yet");
    }
    if (status_real(status, "fit_seconds") > 0) {
        g_autofree char *fit =
            duration_format(status_number(status, "fit_seconds") * NS_PER_SECOND);
        g_autofree char *detail =
            duration_format(status_number(status, "fit_unfolded_seconds") * NS_PER_SECOND);
        print_row(out, "will fit:", "%s at this rate, %s of it in full detail", fit, detail);
    }
    if (*status_text(status, "store_error"))
        print_row(out, "error:", "%s", status_text(status, "store_error"));
}

static void print_text(FILE *out, json_object *status) {
    print_row(out, "state:", "%s", status_text(status, "state"));
    print_events(out, status);
    print_row(out, "samples:", "%" PRIu64 " taken, %" PRIu64 " lost, %" PRIu64 " throttled",
              status_number(status, "samples"), status_number(status, "lost"),
              status_number(status, "throttled"));
    print_helper(out, status);
    print_waits(out, status);
    print_cost(out, status);
    print_store(out, status);
    for (size_t i = 0; i < status_list_length(status, "notices"); i++)
        print_row(out, "notice:", "%s",
                  json_object_get_string(status_list_item(status, "notices", i)));
}

static void print_json(FILE *out, json_object *status) {
    fprintf(out, "%s\n",
            json_object_to_json_string_ext(status, JSON_C_TO_STRING_PRETTY |
                                                       JSON_C_TO_STRING_SPACED |
                                                       JSON_C_TO_STRING_NOSLASHESCAPE));
}

/* Prometheus names every counter *_total. */
static void declare_metric(FILE *out, const char *name, const char *help) {
    fprintf(out, "# HELP everprof_%s %s\n# TYPE everprof_%s %s\n", name, help, name,
            g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void print_metric(FILE *out, const char *name, const char *help, double value) {
    declare_metric(out, name, help);
    fprintf(out, "everprof_%s %.15g\n", name, value);
}

static void print_labelled(FILE *out, const char *name, const char *label, const char *text,
                           uint64_t value) {
    g_autofree char *printable = text_printable(text);
    g_autoptr(GString) quoted = g_string_new(printable);
    g_string_replace(quoted, "\\", "\\\\", 0);
    g_string_replace(quoted, "\"", "\\\"", 0);
    fprintf(out, "everprof_%s{%s=\"%s\"} %" PRIu64 "\n", name, label, quoted->str, value);
}

static void print_event_metric(FILE *out, json_object *status, const char *field, const char *name,
                               const char *help) {
    declare_metric(out, name, help);
    for (size_t i = 0; i < status_list_length(status, "events"); i++) {
        json_object *event = status_list_item(status, "events", i);
        print_labelled(out, name, "event", status_text(event, "name"), status_number(event, field));
    }
}

static void print_time_metric(FILE *out, json_object *status, const char *field, const char *name,
                              const char *help) {
    g_autoptr(GDateTime) time = status_time(status, field);
    if (time)
        print_metric(out, name, help, (double)g_date_time_to_unix(time));
}

static void print_prometheus(FILE *out, json_object *status) {
    static const struct {
        const char *field, *name, *help;
    } numbers[] = {
        {"samples", "samples_total", "Samples taken."},
        {"lost", "lost_total", "Records that the kernel dropped for lack of room in a ring."},
        {"throttled", "throttled_total", "Samples that the kernel's throttling prevented."},
        {"cpus", "cpus", "CPUs sampled."},
        {"uptime_seconds", "uptime_seconds", "Time since the daemon started."},
        {"cpu_seconds", "cpu_seconds_total", "CPU time used by the daemon."},
        {"memory_bytes", "memory_bytes", "Resident memory of the daemon, without the rings."},
        {"ring_bytes", "ring_bytes", "Memory in the kernel's rings."},
        {"store_bytes", "store_bytes", "Disk space used by the store."},
        {"store_max_bytes", "store_max_bytes", "Cap on the store."},
        {"store_refusals", "store_refusals_total",
         "Files of images that did not fit in the store."},
    };
    declare_metric(out, "build_info", "The daemon's version.");
    print_labelled(out, "build_info", "version", status_text(status, "version"), 1);
    print_metric(out, "sampling", "1 while sampling is on.",
                 g_str_equal(status_text(status, "state"), "sampling"));
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        print_metric(out, numbers[i].name, numbers[i].help, status_real(status, numbers[i].field));
    print_event_metric(out, status, "samples", "event_samples_total", "Samples taken, by event.");
    print_event_metric(out, status, "period", "event_period", "Events between samples.");
    print_metric(out, "store_failing", "1 while the store cannot be written.",
                 *status_text(status, "store_error") != '\0');
    if (status_real(status, "fit_seconds") > 0) {
        print_metric(out, "store_fit_seconds", "History that will fit at the rate so far.",
                     status_real(status, "fit_seconds"));
        print_metric(out, "store_fit_unfolded_seconds", "Of that, the part that stays in epochs.",
                     status_real(status, "fit_unfolded_seconds"));
    }
    print_time_metric(out, status, "from", "store_from_timestamp_seconds",
                      "Start of the stored samples.");
    print_time_metric(out, status, "to", "store_to_timestamp_seconds",
                      "End of the stored samples.");
}

int command_status(int argc, char **argv) {
    static const Usage usage = {
        .summary = "Shows whether the daemon is sampling, what it costs, and what its store holds.",
        .example = "everprof status\n"
                   "everprof status --format prometheus -o /var/lib/prometheus/node-exporter/"
                   "everprof.prom",
    };
    static const char *const formats[] = {"text", "json", "prometheus", NULL};
    static void (*const printers[])(FILE *, json_object *) = {print_text, print_json,
                                                              print_prometheus};
    g_autofree char *format = NULL;
    g_autofree char *path = NULL;
    const GOptionEntry entries[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format, "text (default), json or prometheus",
         "FORMAT"},
        {"output", 'o', 0, G_OPTION_ARG_STRING, &path,
         "Write FILE, whole or not at all; %h is the host's name", "FILE"},
        G_OPTION_ENTRY_NULL,
    };
    g_auto(DaemonLink) link = {0};
    g_autoptr(GError) error = NULL;
    if (!daemon_link_parse(&link, &usage, entries, argc, argv, &error))
        return cli_fail(error);
    int choice = cli_choice("--format", format, formats, &error);
    auto_json json_object *reply = choice < 0 ? NULL : daemon_call(&link, "Status", NULL, &error);
    g_auto(Output) output = OUTPUT_INIT;
    if (!reply || !output_open(&output, path, g_get_host_name(), &error))
        return cli_fail(error);

    printers[choice](output.stream, json_object_object_get(reply, "status"));
    return output_finish(&output, &error) ? EXIT_SUCCESS : cli_fail(error);
}
