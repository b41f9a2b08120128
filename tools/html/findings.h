/* The findings of `summary`, for the page to mark on its timeline. */
#pragma once

#include "lib/query/query.h"
#include "tools/formats/json.h"

/* Adds "findings", over the whole of the query's range. There are none for a selection that
 * `summary` does not take, such as a function. Waits have those of the same selection's CPUs. */
bool html_add_findings(json_object *data, const Query *query, GError **error);
/* The same for the data of a whole page, to which a failure only adds a note. */
void html_try_findings(json_object *data, const Query *query);
