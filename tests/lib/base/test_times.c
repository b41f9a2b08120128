#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "lib/base/times.h"

/* Summer time began at 02:00 on this day, so yesterday was UTC+1 and now is 12:00 in UTC+2. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"
#define NOW_NS (INT64_C(1774778400) * 1000000000)

static void assert_time(int64_t ns, const char *expected) {
    g_autofree char *text = time_format_utc(ns);
    assert_string_equal(text, expected);
}

static void every_form_gives_its_moment(G_GNUC_UNUSED void **state) {
    static const char *const cases[][2] = {
        {"now", "2026-03-29T10:00:00Z"},
        {"10m", "2026-03-29T09:50:00Z"},
        {"-90s", "2026-03-29T09:58:30Z"},
        {" 2 Hours Ago ", "2026-03-29T08:00:00Z"},
        {"today", "2026-03-28T23:00:00Z"},
        {"Yesterday 03:10", "2026-03-28T02:10:00Z"},
        {"9:05", "2026-03-29T07:05:00Z"},
        {"14:05", "2026-03-28T13:05:00Z"},
        {"09:05 UTC", "2026-03-29T09:05:00Z"},
        {"2026-12-25", "2026-12-24T23:00:00Z"},
        {"2026-12-25 14:05", "2026-12-25T13:05:00Z"},
        {"2026-12-25 14:05:06 CET", "2026-12-25T13:05:06Z"},
        {"2026-12-25T14:05:06.25Z", "2026-12-25T14:05:06.250Z"},
        {"2026-12-25T14:05-05:30", "2026-12-25T19:35:00Z"},
        {"20261225T140506+0100", "2026-12-25T13:05:06Z"},
        {"@86400", "1970-01-02T00:00:00Z"},
        {"9999-01-01", "2262-04-11T23:47:15Z"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        TimeRange range;
        if (!time_range_parse(cases[i][0], NULL, NOW_NS, &range, NULL))
            fail_msg("refused %s", cases[i][0]);
        assert_time(range.since_ns, cases[i][1]);
    }
}

static void a_bare_until_is_the_first_after_since(G_GNUC_UNUSED void **state) {
    TimeRange range;
    assert_true(time_range_parse("2026-03-01 03:00", "03:10", NOW_NS, &range, NULL));
    assert_time(range.until_ns, "2026-03-01T02:10:00Z");
    assert_true(time_range_parse("yesterday 23:50", "04:00", NOW_NS, &range, NULL));
    assert_time(range.until_ns, "2026-03-29T02:00:00Z");
}

static void what_is_no_time_is_a_usage_error(G_GNUC_UNUSED void **state) {
    static const char *const cases[] = {"",    "ago",  "25:00", "2026-02-30", "14:05 PST",
                                        "UTC", "\xff", "@",     "14:05+99"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        TimeRange range;
        if (time_range_parse(cases[i], NULL, NOW_NS, &range, &error))
            fail_msg("took '%s'", cases[i]);
        assert_true(error_is(error, ERROR_USAGE));
    }
}

static void a_bare_number_is_ambiguous(G_GNUC_UNUSED void **state) {
    static const char *const cases[] = {"0215", "20261230", "1798200000", "2.15", "5 ago", "1M"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        TimeRange range;
        assert_false(time_range_parse(cases[i], NULL, NOW_NS, &range, &error));
        assert_non_null(strstr(error->message, "ambiguous"));
    }
}

/* On 2026-10-25, 02:00 to 03:00 comes first from 00:00 UTC, and again from 01:00 UTC. */
static void a_repeated_time_of_day_is_the_latest_past(G_GNUC_UNUSED void **state) {
    static const char *const cases[][5] = {
        {"00:30", "02:10", NULL, "2026-10-25T00:10:00Z"},
        {"01:05", "02:10", NULL, "2026-10-25T00:10:00Z"},
        {"01:30", "02:10", NULL, "2026-10-25T01:10:00Z"},
        {"00:30", "today 02:10", NULL, "2026-10-25T00:10:00Z"},
        {"09:00", "02:10 CEST", NULL, "2026-10-25T00:10:00Z"},
        {"09:00", "02:10 CEST", "02:20", "2026-10-25T00:10:00Z", "2026-10-25T00:20:00Z"},
        {"09:00", "02:50 CEST", "02:20", "2026-10-25T00:50:00Z", "2026-10-25T01:20:00Z"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdup_printf("2026-10-25T%s:00Z", cases[i][0]);
        g_autoptr(GDateTime) now = g_date_time_new_from_iso8601(text, NULL);
        TimeRange range;
        assert_true(time_range_parse(cases[i][1], cases[i][2],
                                     g_date_time_to_unix(now) * 1000000000, &range, NULL));
        assert_time(range.since_ns, cases[i][3]);
        if (cases[i][2])
            assert_time(range.until_ns, cases[i][4]);
    }
}

static void a_range_must_run_forward(G_GNUC_UNUSED void **state) {
    TimeRange range;
    assert_false(time_range_parse("10m", "1h", NOW_NS, &range, NULL));
}

static void a_span_names_both_zones_if_they_differ(G_GNUC_UNUSED void **state) {
    g_autofree char *text = time_format_span(NOW_NS - INT64_C(86400000000000), NOW_NS, "%R");
    assert_string_equal(text, "2026-03-28 11:00 CET to 2026-03-29 12:00 CEST");
}

int main(void) {
    setenv("TZ", ZONE, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_gives_its_moment),
        cmocka_unit_test(a_bare_until_is_the_first_after_since),
        cmocka_unit_test(what_is_no_time_is_a_usage_error),
        cmocka_unit_test(a_bare_number_is_ambiguous),
        cmocka_unit_test(a_repeated_time_of_day_is_the_latest_past),
        cmocka_unit_test(a_range_must_run_forward),
        cmocka_unit_test(a_span_names_both_zones_if_they_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
