/* One self-contained page. Its sources are in tools/html/assets/, where data.d.ts describes the
 * data that goes into it. */
#pragma once

#include <stdio.h>

#include "lib/query/named_stacks.h"
#include "lib/query/query.h"
#include "tools/formats/json.h"

/* Sets the query's keys and step. The first chooses the step, by reading the stores' manifests. */
void html_prepare(Query *query);
void html_prepare_steps(Query *query, uint64_t step_ns);
bool html_write(const Query *query, const Profile *profile, FILE *out, GError **error);

typedef enum {
    HTML_PROFILE,
    HTML_SERVED, /* the same, but it fetches its data from `browse` */
    HTML_DIFF,
    HTML_CLUSTER,
} HtmlPage;

bool html_write_page(HtmlPage which, json_object *data, FILE *out, GError **error);
/* The Content-Security-Policy that such a page has. */
char *html_policy_new(HtmlPage which);

/* The data of HTML_PROFILE, but for its findings. If the profile is of a subset of the samples,
 * `totals` has all of them, in rows by the same keys less KEY_PROCESS. Otherwise it is NULL. */
json_object *html_data_new(const Query *query, const Profile *profile, const Profile *totals);
