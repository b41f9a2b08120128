/* Keeps a query from asking debuginfod about images that its caller will not show.
 *
 * Which rows are shown depends on their names. So the query runs on the files at hand, those of the
 * shown images are fetched, and it runs again if any came: their rows split, and others rise.
 * Private to lib/query. */
#pragma once

#include "lib/query/query.h"

typedef Profile *QueryRunner(const Query *query, GError **error);

Profile *fetching_run(const Query *query, QueryRunner *run, GError **error);
