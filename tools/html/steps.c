#include "tools/html/steps.h"

#include "lib/select/extent.h"

#define MOST_STEPS 240
/* From these lengths on, steps are whole hours or minutes, as the totals of old history are. */
#define BY_HOUR_NS (MOST_STEPS / 5 * NS_PER_HOUR)
#define BY_MINUTE_NS (MOST_STEPS / 2 * NS_PER_MINUTE)

typedef struct {
    HtmlSurvey result;
    Filter *hosts; /* or NULL */
    uint64_t longest_slice_ns;
    char *host;
    bool has_several_hosts;
} Survey;

bool html_measure_extent(const Selection *selection, Span *extent, GError **error) {
    for (Retry retry = {0}; !history_extent(selection, extent, &retry.failure);)
        if (!retry_if_changed(&retry, error))
            return false;
    *extent = (Span){MAX(extent->from_ns, selection->range.since_ns),
                     MIN(extent->to_ns, selection->range.until_ns)};
    return true;
}

static bool survey_part(const HistoryPart *part, void *data, G_GNUC_UNUSED GError **error) {
    Survey *survey = data;
    const Manifest *manifest = part->manifest;
    g_autofree bool *is_selected = g_new(bool, manifest->hosts->len);
    for (uint32_t i = 0; i < manifest->hosts->len; i++)
        is_selected[i] = filter_keeps(survey->hosts, manifest_host(manifest, i)->name);
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        if (!part->wanted[i] || !is_selected[slice->host])
            continue;
        const char *host = manifest_host(manifest, slice->host)->name;
        if (span_is_empty(survey->result.span))
            survey->host = g_strdup(host);
        survey->has_several_hosts |= g_strcmp0(survey->host, host) != 0;
        survey->longest_slice_ns = MAX(survey->longest_slice_ns, slice->duration_ns);
        survey->result.sampled_ns += slice->duration_ns;
        span_widen(&survey->result.span, slice_span(slice));
        for (uint32_t m = 0; m < slice->n_meters; m++) {
            const Meter *meter = manifest_meter(manifest, slice, m);
            survey->result.event = survey->result.event ?: g_intern_string(meter->event);
            survey->result.has_several_events |= g_strcmp0(survey->result.event, meter->event) != 0;
            survey->result.samples += meter->samples;
            survey->result.kept += meter->samples - meter->dropped;
        }
    }
    return true;
}

static uint64_t choose_step(const Survey *survey) {
    uint64_t length_ns = span_ns(survey->result.span);
    uint64_t unit_ns = length_ns >= BY_HOUR_NS     ? NS_PER_HOUR
                       : length_ns >= BY_MINUTE_NS ? NS_PER_MINUTE
                                                   : 1;
    uint64_t step_ns = length_ns / MOST_STEPS + (unit_ns == 1);
    /* Hosts' slices overlap, and add up only in a step that holds one of each. */
    if (survey->has_several_hosts)
        step_ns = MAX(step_ns, survey->longest_slice_ns);
    return ((step_ns - 1) / unit_ns + 1) * unit_ns;
}

/* Retention may remove an epoch meanwhile. It matters little if a part is then seen twice. */
static bool walk(const Selection *selection, Survey *survey) {
    Span stored = SPAN_EMPTY;
    for (Retry retry = {0};
         !history_walk(selection, survey_part, survey, &stored, NULL, &retry.failure);)
        if (!retry_if_changed(&retry, NULL))
            return false;
    return true;
}

static HtmlSurvey survey_totals(Selection selection, Totals totals) {
    const char *const *patterns = selection.patterns[SELECT_HOST];
    g_autoptr(Filter) hosts = patterns ? filter_new(SELECT_HOST, patterns, NULL) : NULL;
    Survey survey = {.result.span = SPAN_EMPTY, .hosts = hosts};
    selection.totals = totals;
    selection.ignores_images = selection.ignores_processes = true;
    survey.result.step_ns = walk(&selection, &survey) ? choose_step(&survey) : 0;
    g_free(survey.host);
    return survey.result;
}

HtmlSurvey html_survey(const Selection *selection) {
    Span extent;
    if (!html_measure_extent(selection, &extent, NULL) || span_ns(extent) < BY_HOUR_NS)
        return survey_totals(*selection, TOTALS_BY_MINUTE);
    HtmlSurvey survey = survey_totals(*selection, TOTALS_BY_HOUR);
    return span_ns(survey.span) >= BY_HOUR_NS ? survey
                                              : survey_totals(*selection, TOTALS_BY_MINUTE);
}

static uint32_t count_up_to(const GArray *steps, int64_t bucket_ns) {
    return COUNT_AT_MOST((const HtmlStep *)steps->data, steps->len, bucket_ns, bucket_ns);
}

static void add_slices(GArray *steps, const Profile *profile) {
    const GArray *slices = profile->coverage.slices;
    for (guint i = 0; i < slices->len; i++) {
        Span span = g_array_index(slices, Gap, i).span;
        int64_t bucket_ns = time_floor(span.from_ns, profile->step_ns);
        uint32_t n = count_up_to(steps, bucket_ns);
        if (n == 0 || g_array_index(steps, HtmlStep, n - 1).bucket_ns != bucket_ns)
            g_array_insert_vals(steps, n++, &(HtmlStep){bucket_ns, SPAN_EMPTY}, 1);
        span_widen(&g_array_index(steps, HtmlStep, n - 1).span, span);
    }
}

GArray *html_steps_new(const Profile *profile, const Profile *totals) {
    GArray *steps = g_array_new(FALSE, FALSE, sizeof(HtmlStep));
    add_slices(steps, profile);
    if (totals)
        add_slices(steps, totals);
    for (guint i = 1; i < steps->len; i++) {
        HtmlStep *step = &g_array_index(steps, HtmlStep, i);
        step[-1].span.to_ns = MIN(step[-1].span.to_ns, step->span.from_ns);
    }
    return steps;
}

uint32_t html_steps_find(const GArray *steps, const Origin *origin) {
    return MAX(count_up_to(steps, origin->time_ns), 1) - 1;
}

void html_add_span(json_object *object, Span span) {
    int64_t ms = NS_PER_MS;
    json_object_object_add(object, "from_ms", json_object_new_int64(span.from_ns / ms));
    json_object_object_add(object, "to_ms", json_object_new_int64(span.to_ns / ms));
}
