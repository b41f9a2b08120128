/* One self-contained page. Its sources are in tools/html/assets/, where data.d.ts describes the
 * data that goes into it. */
#pragma once

#include <stdio.h>

#include "lib/query/named_stacks.h"
#include "lib/query/query.h"
#include "tools/formats/json.h"

/* Chooses the query's step, by reading the stores' manifests. */
void html_prepare(Query *query);
bool html_write(const Query *query, const Profile *profile, FILE *out, GError **error);

typedef enum {
    HTML_PROFILE,
    HTML_DIFF,
    HTML_CLUSTER,
} HtmlPage;

bool html_write_page(HtmlPage which, json_object *data, FILE *out, GError **error);

/* The data of HTML_PROFILE. */
json_object *html_data_new(const Query *query, const Profile *profile, GError **error);
