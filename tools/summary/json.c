#include "tools/formats/json.h"

#include <math.h>

#include "tools/summary/output.h"

#define MOST_CONSUMERS 20

static void add_consumers(json_object *root, const char *list, const char *key,
                          const GArray *consumers, bool has_cpus) {
    json_object *array = json_add_array(root, list);
    for (guint i = 0; i < MIN(consumers->len, MOST_CONSUMERS); i++) {
        const Consumer *consumer = &g_array_index(consumers, Consumer, i);
        json_object *object = json_add_element(array);
        json_add_text(object, key, consumer->name);
        json_add_real(object, "percent", 100 * consumer->share);
        json_add_real(object, "cpus", has_cpus ? consumer->cpus : NAN);
    }
}

static void add_finding(json_object *object, const Summary *summary, const Reading *reading,
                        const Finding *finding) {
    g_autofree char *text = finding_text(summary, finding), *next = finding_next(reading, finding);
    bool is_change = finding->kind <= FINDING_WAIT_RISE;
    ImageIdText id = image_id_text(&finding->build_id);
    json_add_text(object, "kind", finding_kind_name(finding->kind));
    json_add_span(object, finding->span);
    json_add_text(object, "unit", finding->unit);
    json_add_text(object, "command", finding->command);
    json_add_text(object, "function", finding->function);
    json_add_text(object, "text", text);
    json_add_text(object, "next", next);
    json_add_text(object, "host", finding->host);
    json_add_text(object, "container_name", finding->container);
    json_add_text(object, "user", finding->user);
    json_add_text(object, "parent", finding->parent);
    json_add_text(object, "state", wait_state_name(finding->state));
    json_add_real(object, "before", is_change ? finding->before : NAN);
    json_add_real(object, "during", is_change ? finding->during : NAN);
    json_object_object_add(object, "ongoing", json_object_new_boolean(finding->is_ongoing));
    json_add_count(object, "times", finding->n_times);
    json_object_object_add(object, "recurring", json_object_new_boolean(finding->period_ns > 0));
    json_add_number(object, "period_ns", finding->period_ns ? (int64_t)finding->period_ns : -1);
    json_add_text(object, "image", finding->build);
    json_add_text(object, "image_id", finding->build ? id.text : NULL);
    json_object_object_add(object, "restarted", json_object_new_boolean(finding->has_restarted));
    if (finding->kept)
        json_add_count(object, "kept", finding->kept);
}

void summary_write_json(const Summary *summary, const Reading *reading, FILE *out) {
    g_autoptr(json_object) root = json_object_new_object();
    json_add_span(root, summary->profile->coverage.span);
    json_object *findings = json_add_array(root, "findings");
    for (guint i = 0; i < summary->findings->len; i++)
        add_finding(json_add_element(findings), summary, reading,
                    &g_array_index(summary->findings, Finding, i));
    json_add_count(root, "findings_left_out", summary->n_left_out);
    add_consumers(root, "units", "unit", summary->units, !summary->event);
    add_consumers(root, "commands", "command", summary->commands, !summary->event);
    fprintf(out, "%s\n", json_text(root));
}
