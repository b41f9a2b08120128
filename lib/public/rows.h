/* What the two handles of lib/everprof.h share. */
#pragma once

#include "lib/everprof.h"
#include "lib/query/query.h"

/* Runs the query. The rows borrow nothing from it. */
EverprofRows *public_rows_new(const Query *query, GError **error);
