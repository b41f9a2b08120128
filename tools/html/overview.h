/* The page's data for a range of any length, in about the same size.
 *
 * A range with few samples is read whole. Of any other, the timeline is from the exact totals, and
 * the graph from a subset; see lib/select/subset.h. */
#pragma once

#include "tools/cli/reading.h"
#include "tools/formats/json.h"

/* Runs the reading, which has its stores and its choice of stacks. */
json_object *html_overview_new(Reading *reading, GError **error);
