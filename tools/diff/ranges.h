/* The data of `diff --format html` of two ranges, for a caller that has no command line. */
#pragma once

#include "tools/cli/reading.h"
#include "tools/formats/json.h"

/* Compares the reading's range with `base`. The reading has its stores and its choice of stacks. */
json_object *diff_ranges_data_new(const Reading *reading, TimeRange base, GError **error);
