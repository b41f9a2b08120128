/* Finds the time of a range in which the CPUs were sampled and waits were not, and says why.
 * Private to lib/query. */
#pragma once

#include "lib/query/stages.h"

/* Sets the profile's `waits.unsampled_ns` and `why_unsampled`. Reads no counts. */
void wait_gaps_find(const QueryRun *run);
