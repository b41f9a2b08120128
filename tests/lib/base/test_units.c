#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/base/units.h"

typedef bool Parser(const char *text, uint64_t *value, GError **error);

static uint64_t parsed(Parser *parse, const char *text) {
    uint64_t value = 0;
    if (!parse(text, &value, NULL))
        fail_msg("'%s' was refused", text);
    return value;
}

static void assert_all_refused(Parser *parse, const char *const *texts) {
    for (; *texts; texts++) {
        g_autoptr(GError) error = NULL;
        uint64_t value;
        if (parse(*texts, &value, &error))
            fail_msg("'%s' was accepted", *texts);
        assert_true(error_is(error, ERROR_USAGE));
    }
}

static void assert_text(char *actual, const char *expected) {
    assert_string_equal(actual, expected);
    g_free(actual);
}

static void every_spelling_of_a_size_is_a_power_of_1024(void **state G_GNUC_UNUSED) {
    const char *const texts[] = {"1G", "1g", "1GB", "1 GiB", " 1024 mb ", "1073741824", "1.0G"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_int_equal(parsed(size_parse, texts[i]), GIB);
    assert_int_equal(parsed(size_parse, "1.5K"), 1536);
}

static void what_is_not_plainly_a_size_is_refused(void **state G_GNUC_UNUSED) {
    assert_all_refused(size_parse, (const char *[]){"", "G", "-1", "1e3", "0x10", "1,5G", "1G1",
                                                    "nan", "1 000", "1s", "99999999999T", NULL});
}

static void durations_add_up_their_parts(void **state G_GNUC_UNUSED) {
    const char *const texts[] = {"5400", "90m", "90 MIN", "1h30m", "1h 30m", "1.5 hours"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_int_equal(parsed(duration_parse, texts[i]), 5400 * NS_PER_SECOND);
    assert_int_equal(parsed(duration_parse, "0.1s"), 100 * NS_PER_MS);
    assert_int_equal(parsed(duration_parse, "2w"), parsed(duration_parse, "14d"));
}

static void what_is_not_plainly_a_duration_is_refused(void **state G_GNUC_UNUSED) {
    assert_all_refused(duration_parse, (const char *[]){"", "s", "-1s", "1h30", "1 2", "1.2.3s",
                                                        "3mi", "1:30", "999999w", NULL});
}

static void months_and_years_are_whole_days(void **state G_GNUC_UNUSED) {
    const char *const texts[] = {"6mo", "6 months", "6 Months", "6MO", "5mo 30d"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_int_equal(parsed(duration_parse, texts[i]), 180 * NS_PER_DAY);
    assert_int_equal(parsed(duration_parse, "1 year"), 365 * NS_PER_DAY);
}

static void a_capital_m_is_ambiguous_unless_it_follows_hours(void **state G_GNUC_UNUSED) {
    const char *const texts[] = {"1M", "6 M", "1.5M", "1y6M", "1M2d", "1M 1h", "1 month 1M"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        uint64_t ns;
        assert_false(duration_parse(texts[i], &ns, &error));
        assert_non_null(strstr(error->message, "ambiguous"));
    }
    assert_int_equal(parsed(duration_parse, "1H30M"), 90 * NS_PER_MINUTE);
    assert_int_equal(parsed(duration_parse, "5MS"), 5 * NS_PER_MS);
}

static void a_rate_is_a_whole_number_in_range(void **state G_GNUC_UNUSED) {
    uint32_t hz = 0;
    assert_true(rate_parse("997 Hz", &hz, NULL));
    assert_int_equal(hz, 997);
    const char *const texts[] = {"", "0", "-5", "1.000", "1000001", "4294967345", "fast"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_false(rate_parse(texts[i], &hz, NULL));
}

static void rounding_carries_into_the_next_unit(void **state G_GNUC_UNUSED) {
    assert_text(size_format(0), "0 B");
    assert_text(size_format(3 * MIB / 2), "1.5 MiB");
    assert_text(size_format(MIB - 1), "1 MiB");
    assert_text(duration_format(250 * NS_PER_MS), "250ms");
    assert_text(duration_format(9800 * NS_PER_MS), "9.8s");
    assert_text(duration_format(60 * NS_PER_SECOND - 1), "1m");
    assert_text(duration_format(5400 * NS_PER_SECOND), "1h 30m");
    assert_text(duration_format(NS_PER_SECOND * 76 * 3600), "3d 4h");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_size_is_a_power_of_1024),
        cmocka_unit_test(what_is_not_plainly_a_size_is_refused),
        cmocka_unit_test(durations_add_up_their_parts),
        cmocka_unit_test(what_is_not_plainly_a_duration_is_refused),
        cmocka_unit_test(months_and_years_are_whole_days),
        cmocka_unit_test(a_capital_m_is_ambiguous_unless_it_follows_hours),
        cmocka_unit_test(a_rate_is_a_whole_number_in_range),
        cmocka_unit_test(rounding_carries_into_the_next_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
