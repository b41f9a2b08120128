#include "tools/browse/answers.h"

#include <stdlib.h>

#include "lib/base/hash.h"
#include "tools/annotate/function.h"
#include "tools/diff/ranges.h"
#include "tools/html/facts.h"
#include "tools/html/findings.h"
#include "tools/html/overview.h"
#include "tools/html/page.h"
#include "tools/html/steps.h"

static bool write_json(json_object *object, FILE *out, GError **error) {
    const char *text = json_text(object);
    if (!text)
        return FAIL(error, ERROR_TOO_MANY, "the answer is too large; choose a shorter range");
    fputs(text, out);
    return true;
}

/* As it is, or within the page that is to be saved. */
static bool write_data(json_object *data, HtmlPage page, const Request *request, FILE *out,
                       GError **error) {
    if (request->view)
        json_add_text(data, "view", request->view);
    return request->saves ? html_write_page(page, data, out, error) : write_json(data, out, error);
}

static bool write_page(FILE *out, GError **error) {
    g_autoptr(json_object) data = json_object_new_object();
    json_object_object_add(data, "served", json_object_new_boolean(true));
    return html_write_page(HTML_SERVED, data, out, error);
}

static bool write_extent(const Scope *scope, FILE *out, GError **error) {
    Span extent, of_waits;
    if (!scope_measure(scope, SAMPLES_OF_CPUS, &extent, error) ||
        !scope_measure(scope, SAMPLES_OF_WAITS, &of_waits, error))
        return false;
    if (span_is_empty(extent))
        return FAIL(error, ERROR_NOT_FOUND, "there are no samples in the selected time yet");
    g_autoptr(json_object) data = json_object_new_object();
    html_add_span(data, extent);
    html_add_zone(data, extent.from_ns);
    bool has_waits = !span_is_empty(of_waits) && !scope->reading.patterns[SELECT_CPU];
    json_object_object_add(data, "has_waits", json_object_new_boolean(has_waits));
    return write_json(data, out, error);
}

static bool write_findings(const Query *query, FILE *out, GError **error) {
    g_autoptr(json_object) data = json_object_new_object();
    return html_add_findings(data, query, error) && write_json(data, out, error);
}

static bool write_view(Reading *reading, const Request *request, FILE *out, GError **error) {
    g_autoptr(json_object) data = html_overview_new(reading, error);
    if (!data)
        return false;
    if (request->saves)
        html_try_findings(data, &reading->query);
    return write_data(data, HTML_PROFILE, request, out, error);
}

static bool write_source(Scope *scope, const Request *request, FILE *out, GError **error) {
    g_autoptr(Sources) sources = sources_new(scope->source_dirs, scope->mappings, error);
    if (!sources)
        return false;
    g_autofree char *text = NULL;
    size_t size;
    g_autoptr(GHashTable) warned = g_hash_table_new_full(hash_text, g_str_equal, g_free, NULL);
    Listing listing = {.sources = sources, .out = open_memstream(&text, &size), .warned = warned};
    if (!listing.out)
        return FAIL_ERRNO(error, "cannot make a listing");
    bool is_written =
        annotate_function(&scope->reading, &request->image, request->symbol, &listing, error);
    fclose(listing.out);
    if (!is_written)
        return false;
    g_autoptr(json_object) data = json_object_new_object();
    json_object_object_add(data, "listing", json_object_new_string(text));
    guint n_warnings;
    g_autofree const char **warnings = (void *)g_hash_table_get_keys_as_array(warned, &n_warnings);
    json_add_texts(data, "warnings", warnings, n_warnings);
    return write_json(data, out, error);
}

static bool write_diff(const Reading *reading, const Request *request, TimeRange base, FILE *out,
                       GError **error) {
    TimeRange range = reading->query.selection.range;
    if (base.until_ns > range.since_ns && range.until_ns > base.since_ns)
        return FAIL(error, ERROR_USAGE, "the two ranges overlap; choose two that do not");
    g_autoptr(json_object) data = diff_ranges_data_new(reading, base, error);
    return data && write_data(data, HTML_DIFF, request, out, error);
}

bool answer_write(Scope *scope, const Request *request, FILE *out, GError **error) {
    if (request->ask == ASK_PAGE)
        return write_page(out, error);
    if (request->ask == ASK_EXTENT)
        return write_extent(scope, out, error);

    Reading *reading = &scope->reading;
    Query *query = &reading->query;
    TimeRange range = request->range, base = request->base;
    if (!scope_clamp(scope, &range, error) ||
        (request->ask == ASK_DIFF && !scope_clamp(scope, &base, error)))
        return false;
    query->selection.range = range;
    if (request->waits >= 0 || request->ask == ASK_FINDINGS)
        query->selection.samples = request->waits > 0 ? SAMPLES_OF_WAITS : SAMPLES_OF_CPUS;
    if (request->ask == ASK_FINDINGS)
        return write_findings(query, out, error);
    if (request->ask == ASK_SOURCE)
        return write_source(scope, request, out, error);
    query->stacks = scope->no_inline ? FRAMES_REAL : FRAMES_INLINED;
    return request->ask == ASK_DIFF ? write_diff(reading, request, base, out, error)
                                    : write_view(reading, request, out, error);
}

char *answer_policy(const Request *request) {
    if (request->saves)
        return html_policy_new(request->ask == ASK_DIFF ? HTML_DIFF : HTML_PROFILE);
    return request->ask == ASK_PAGE ? html_policy_new(HTML_SERVED) : NULL;
}
