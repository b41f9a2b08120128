#include "tools/html/steps.h"

#include "lib/query/named_stacks.h"

#define MOST_STEPS 240

typedef struct {
    Span span;
    uint64_t longest_slice_ns;
    char *host;
    bool has_several_hosts;
} Survey;

typedef struct {
    const Profile *profile;
    GArray *steps;
} Collection;

/* Retention may remove an epoch meanwhile. Neither visitor minds seeing a part twice. */
static bool walk(const Selection *selection, HistoryVisitor *visit, void *data, GError **error) {
    Span stored = SPAN_EMPTY;
    for (Retry retry = {0}; !history_walk(selection, visit, data, &stored, NULL, &retry.failure);)
        if (!retry_if_changed(&retry, error))
            return false;
    return true;
}

static const char *host_of(const HistoryPart *part, const Slice *slice) {
    return manifest_host(part->manifest, slice->host)->name;
}

static bool survey_part(const HistoryPart *part, void *data, GError **error) {
    (void)error;
    Survey *survey = data;
    for (uint32_t i = 0; i < part->manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(part->manifest, i);
        if (!part->wanted[i])
            continue;
        if (span_is_empty(survey->span))
            survey->host = g_strdup(host_of(part, slice));
        survey->has_several_hosts |= g_strcmp0(survey->host, host_of(part, slice)) != 0;
        survey->longest_slice_ns = MAX(survey->longest_slice_ns, slice->duration_ns);
        span_widen(&survey->span, slice_span(slice));
    }
    return true;
}

uint64_t html_steps_choose(const Selection *selection) {
    Survey survey = {.span = SPAN_EMPTY};
    bool walked = walk(selection, survey_part, &survey, NULL);
    g_free(survey.host);
    if (!walked)
        return 0;
    uint64_t step_ns = span_ns(survey.span) / MOST_STEPS + 1;
    /* Hosts' slices overlap, and add up only in a step that holds one of each. */
    return survey.has_several_hosts ? MAX(step_ns, survey.longest_slice_ns) : step_ns;
}

static uint32_t count_up_to(const GArray *steps, int64_t bucket_ns) {
    return COUNT_AT_MOST((const HtmlStep *)steps->data, steps->len, bucket_ns, bucket_ns);
}

static HtmlStep *step_of(GArray *steps, int64_t bucket_ns) {
    uint32_t n = count_up_to(steps, bucket_ns);
    if (n == 0 || g_array_index(steps, HtmlStep, n - 1).bucket_ns != bucket_ns)
        g_array_insert_vals(steps, n++, &(HtmlStep){bucket_ns, SPAN_EMPTY}, 1);
    return &g_array_index(steps, HtmlStep, n - 1);
}

static bool has_host(const Profile *profile, const char *name) {
    for (guint i = 0; i < profile->hosts->len; i++)
        if (g_strcmp0(((const Host *)profile->hosts->pdata[i])->name, name) == 0)
            return true;
    return false;
}

static bool collect_part(const HistoryPart *part, void *data, GError **error) {
    (void)error;
    Collection *collection = data;
    const Profile *profile = collection->profile;
    for (uint32_t i = 0; i < part->manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(part->manifest, i);
        bool came_after_query = slice_span(slice).to_ns > profile->coverage.span.to_ns;
        if (!part->wanted[i] || came_after_query || !has_host(profile, host_of(part, slice)))
            continue;
        HtmlStep *step = step_of(collection->steps, time_floor(slice->start_ns, profile->step_ns));
        span_widen(&step->span, slice_span(slice));
    }
    return true;
}

GArray *html_steps_new(const Selection *selection, const Profile *profile, GError **error) {
    g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(HtmlStep));
    if (!walk(selection, collect_part, &(Collection){profile, steps}, error))
        return NULL;
    for (guint i = 0; i < profile->stacks->counts->len; i++) {
        HtmlStep *step = step_of(steps, stacks_count(profile->stacks, i)->origin->time_ns);
        if (span_is_empty(step->span)) /* removed since the query */
            step->span = (Span){step->bucket_ns, step->bucket_ns + (int64_t)profile->step_ns};
    }
    for (guint i = 1; i < steps->len; i++) {
        HtmlStep *step = &g_array_index(steps, HtmlStep, i);
        step[-1].span.to_ns = MIN(step[-1].span.to_ns, step->span.from_ns);
    }
    return g_steal_pointer(&steps);
}

uint32_t html_steps_find(const GArray *steps, const Origin *origin) {
    return count_up_to(steps, origin->time_ns) - 1;
}
