/* The steps of the page's timeline. A slice counts in the bucket in which it starts, so a step is
 * drawn over the time that its slices cover, not over its bucket. Rates are then right whatever the
 * length of a slice, and time that was not sampled is left blank. */
#pragma once

#include "lib/query/query.h"

typedef struct {
    int64_t bucket_ns; /* as in Origin.time_ns */
    Span span;
} HtmlStep;

/* A width of buckets that gives a few hundred at most. 0 if the stores cannot be read, which is
 * left to the query to explain. */
uint64_t html_steps_choose(const Selection *selection);

/* HtmlStep, in order and without overlap, for a profile with stacks and KEY_TIME. */
GArray *html_steps_new(const Selection *selection, const Profile *profile, GError **error);
uint32_t html_steps_find(const GArray *steps, const Origin *origin);
