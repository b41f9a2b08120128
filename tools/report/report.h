/* A profile as the rows of a report. Writers leave failures in the stream's error flag. */
#pragma once

#include <stdio.h>

#include "lib/query/query.h"
#include "lib/views/calls.h"
#include "lib/views/fields.h"
#include "lib/views/ratios.h"
#include "lib/views/wait_times.h"
#include "tools/formats/json.h"

typedef struct {
    const Query *query;
    const Profile *profile;
    const CallView *calls;       /* its rows replace the profile's; or NULL */
    const GPtrArray *rows;       /* so do these; or NULL */
    const GArray *ratios;        /* Ratio */
    const RunningTimes *running; /* beside rows of waits; or NULL */
    size_t top;                  /* at most this many rows; in JSON and CSV, for each event */
    bool top_of_each_step;       /* in text whose first key is time: that many for each step */
    bool has_default_keys;
    bool hides_outer; /* text leaves out the outer rows of `calls` */
    double threshold; /* a percentage */
} Report;

static inline const GPtrArray *report_rows(const Report *report) {
    return report->calls ? report->calls->rows : report->rows ?: report->profile->rows;
}

/* Whether rows show their own samples beside their totals. */
static inline bool report_has_self(const Report *report) {
    return report->calls && report->calls->kind == CALLS_INCLUSIVE;
}

/* Whether rows show, beside their own samples, their totals with the loops within them. */
static inline bool report_has_loops(const Report *report) {
    return keys_have(&report->query->keys, KEY_LOOP);
}

static inline bool report_row_is_inlined(const Report *report, const Row *row) {
    return report->calls && !g_hash_table_contains(report->calls->real_rows, row);
}

void report_write_text(const Report *report, FILE *out);
/* The same without the header. */
void report_write_table(const Report *report, FILE *out);
void report_write_json(const Report *report, FILE *out);
void report_write_csv(const Report *report, FILE *out);

/* The lines above the rows. `clock` is the format of a time of day. */
void report_write_header(const Report *report, const char *clock, FILE *out);
/* If there are outer rows to hide, says so in a line of the header and returns the other rows. */
GPtrArray *report_leave_out_outer(const Report *report, FILE *out);
/* Those lines that only waits have, and the same as the member "waits" of a JSON object. */
void report_write_waits(const Report *report, FILE *out);
void report_add_waits_json(json_object *head, const Profile *profile);
/* Whether a change in the mean number of blocked threads is worth a pointer to --waits. */
bool report_waiting_rose(double before_threads, double after_threads);
/* Gives that pointer on stderr, if a report by time has a step of less CPU and more waiting. */
void report_point_to_waits(const Query *query, const Profile *profile);

/* A row's value for a key that says who ran, or for its line or address. */
char *report_describe_user(const char *name, int64_t uid);
char *report_describe_key(const Row *row, Key key);
/* "parse.c:41-48 (depth 2, at 0x1a60)", for a loop that may be NULL. */
char *report_describe_loop(const Loop *loop);
/* The first few, and how many more there are. */
char *report_describe_stores(const Selection *selection);
/* "0.2% lost, 0% throttled, 1.5% unnamed" */
char *report_describe_missing(const Profile *profile);
/* "1.2% cut, 0% failed", for a profile with stacks. */
char *report_describe_stacks(const Profile *profile);
/* A few lines on what the samples are of and what is missing, for a format's comments. */
char **report_describe_profile(const Profile *profile);
/* The cause or the remedy, where no selected sample has a stack. */
const char *report_explain_absent_stacks(const Profile *profile);
/* Says both on stderr, for formats that have no place for them. */
void report_notice_missing(const Profile *profile);

/* Of the samples that the range should have had. */
static inline double coverage_percent(const Coverage *coverage, uint64_t samples) {
    return percent_of(samples, coverage->samples + coverage->lost + coverage->throttled);
}
