#include "tools/html/findings.h"

#include "lib/base/text.h"
#include "tools/html/steps.h"
#include "tools/summary/output.h"

#define MOST_FINDINGS 50

static void add_finding(json_object *object, const Summary *summary, const Finding *finding) {
    g_autofree char *text = finding_text(summary, finding);
    html_add_span(object, finding->span);
    json_add_text(object, "kind", finding_kind_name(finding->kind));
    json_add_text(object, "text", text);
    json_add_text(object, "unit", finding->unit);
    json_add_text(object, "command", finding->command);
    json_add_text(object, "host", finding->host);
    json_add_text(object, "function", finding->function);
}

bool html_add_findings(json_object *data, const Query *query, GError **error) {
    json_object *findings = json_add_array(data, "findings");
    Query asked = {.selection = query->selection, .names = query->names};
    asked.selection.samples = SAMPLES_OF_CPUS;
    asked.selection.prefers_digests = false;
    /* With no start, a summary is of the last day only. */
    Span extent;
    if (!html_measure_extent(&asked.selection, &extent, error))
        return false;
    if (span_is_empty(extent))
        return true;
    asked.selection.range.since_ns = extent.from_ns;

    g_autoptr(GError) failure = NULL;
    g_autoptr(Summary) summary = summary_new(&asked, MOST_FINDINGS, &failure);
    for (guint i = 0; summary && i < summary->findings->len; i++)
        add_finding(json_add_element(findings), summary,
                    &g_array_index(summary->findings, Finding, i));
    if (summary || error_is(failure, ERROR_USAGE))
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

void html_try_findings(json_object *data, const Query *query) {
    g_autoptr(GError) failure = NULL;
    if (html_add_findings(data, query, &failure))
        return;
    g_autofree char *why = text_printable(failure->message);
    g_autofree char *note = g_strdup_printf("Findings could not be sought: %s.", why);
    json_object_array_add(json_object_object_get(data, "notes"), json_object_new_string(note));
}
