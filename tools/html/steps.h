/* The steps of the page's timeline. A slice counts in the bucket in which it starts, so a step is
 * drawn over the time that its slices cover, not over its bucket. Rates are then right whatever the
 * length of a slice, and time that was not sampled is left blank. */
#pragma once

#include "lib/query/query.h"
#include "tools/formats/json.h"

typedef struct {
    int64_t bucket_ns; /* as in Origin.time_ns */
    Span span;
} HtmlStep;

/* The time that the stores cover within the selection's range, by the summaries of their parts. */
bool html_measure_extent(const Selection *selection, Span *extent, GError **error);

/* What the manifests say of the selected hosts in the range. */
typedef struct {
    Span span;
    uint64_t step_ns;    /* a width of buckets that gives a few hundred at most */
    uint64_t sampled_ns; /* summed over hosts */

    /* Whatever the other selectors. */
    uint64_t samples, kept;
    const char *event; /* the first; it lasts for good */
    bool has_several_events;
} HtmlSurvey;

/* If the stores cannot be read, the step is 0, which is left to the query to explain. */
HtmlSurvey html_survey(const Selection *selection);

/* HtmlStep, in order and without overlap, for profiles that have KEY_TIME and list their slices.
 * `totals` may be NULL. */
GArray *html_steps_new(const Profile *profile, const Profile *totals);
uint32_t html_steps_find(const GArray *steps, const Origin *origin);

void html_add_span(json_object *object, Span span); /* "from_ms" and "to_ms" */
