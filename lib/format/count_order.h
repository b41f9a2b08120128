/* The order in which the counts of a journal record are encoded. */
#pragma once

#include "lib/format/journal_record.h"

/* Sorts an array of RecordCount by image, task, meter, CPU, offset and caller, in linear time. */
void record_counts_sort(GArray *counts);
/* Sorts them, and makes one count of those that differ only in their samples. */
void record_counts_sum(GArray *counts);
