/* The outputs of `everprof diff`. Writers leave failures in the stream's error flag. */
#pragma once

#include <stdio.h>

#include "lib/query/query.h"
#include "lib/views/changes.h"
#include "tools/formats/json.h"

typedef struct {
    const Query *queries[N_SIDES];
    const Profile *profiles[N_SIDES];
    CompareBy by;
    const GArray *comparisons; /* Comparison */
    size_t top;                /* rows for each event */
} Diff;

void diff_write_text(const Diff *diff, FILE *out);
void diff_write_json(const Diff *diff, FILE *out);
/* The flame graph is of the first event. Both profiles have stacks. */
json_object *diff_page_data_new(const Diff *diff); /* what that page holds */
bool diff_write_html(const Diff *diff, FILE *out, GError **error);

json_object *diff_json_new(const Diff *diff);
/* "./everprof.data, 2026-12-25 14:05:00 to 14:15:00 UTC; 9800 samples, 0% lost, ..." */
char *diff_describe_side(const Diff *diff, Side side);
/* "parse in libapp.so", or the values of the comparison's other keys. */
char *diff_describe_change(const Comparison *comparison, const Change *change);
/* "from 400 to 600 ms of CPU time a second: +50.0%, more than sampling noise" */
char *diff_describe_whole(const Comparison *comparison);
/* Costs are shown in seconds of waiting, or milliseconds of CPU time where the event tells that, or
 * in events. These give the unit, such as "CPU ms/s", and what turns a Change's cost into it. */
const char *diff_cost_unit(const Comparison *comparison);
double diff_cost_scale(const Comparison *comparison, Side side);
extern const char *const diff_compare_names[]; /* by CompareBy; ends with NULL */
