#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/views/changes.h"

static uint64_t draw(GRand *random, uint64_t n, double share) {
    uint64_t hits = 0;
    while (n-- > 0)
        hits += g_rand_double(random) < share;
    return hits;
}

static void p_values_do_not_overstate_at_any_size(void **state) {
    (void)state;
    static const struct {
        uint64_t base, new;
        double share;
    } cases[] = {{20, 20, 0.1}, {30, 1000, 0.002}, {1000, 30, 0.02}, {500, 500, 0.5}};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t c = 0; c < G_N_ELEMENTS(cases); c++) {
        double whole[] = {(double)cases[c].base, (double)cases[c].new};
        int alarms = 0;
        for (int round = 0; round < 3000; round++) {
            double part[N_SIDES];
            for (Side side = 0; side < N_SIDES; side++)
                part[side] = (double)draw(random, (uint64_t)whole[side], cases[c].share);
            alarms += share_p_value(part, whole) < 0.01;
        }
        assert_in_range(alarms, 0, 45); /* 30 are due, give or take 5.4 */
    }
}

static void a_p_value_is_near_that_of_fishers_exact_test(void **state) {
    (void)state;
    /* For 300 of 1,000 against 360 of 1,000, that gives 0.005. */
    double p = share_p_value((double[]){300, 360}, (double[]){1000, 1000});
    assert_true(p > 0.0045 && p < 0.0055);
    assert_true(share_p_value((double[]){0, 0}, (double[]){0, 0}) == 1);
    assert_true(share_p_value((double[]){7, 9}, (double[]){7, 9}) == 1);
}

static void rates_do_not_overstate_at_any_size(void **state) {
    (void)state;
    static const double cases[][N_SIDES] = {{2, 2}, {1, 30}, {40, 2}, {40, 40}}; /* samples due */
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t c = 0; c < G_N_ELEMENTS(cases); c++) {
        int alarms = 0;
        for (int round = 0; round < 3000; round++) {
            double samples[N_SIDES];
            for (Side side = 0; side < N_SIDES; side++)
                samples[side] = (double)draw(random, 1000, cases[c][side] / 1000);
            alarms += rate_p_value(samples, cases[c]) < 0.01;
        }
        assert_in_range(alarms, 0, 45);
    }
    /* The exact binomial test gives 0.0120 for 37 against 63 in equal times. */
    double p = rate_p_value((double[]){37, 63}, (double[]){1, 1});
    assert_true(p > 0.011 && p < 0.013);
}

static void assert_name(char *got, const char *expected) {
    assert_string_equal(got, expected);
    g_free(got);
}

static void names_pair_without_versions_and_suffixes(void **state) {
    (void)state;
    assert_name(pairing_image_name("/lib/libssl.so.3.0"), "libssl.so");
    assert_name(pairing_image_name("[kernel]"), "[kernel]");
    assert_name(symbol_without_clone("parse.isra.0.cold"), "parse");
    assert_name(symbol_without_clone("ns::scan(int) [clone .part.1]"), "ns::scan(int)");
    assert_name(symbol_without_clone("main.part.Read"), "main.part.Read");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(p_values_do_not_overstate_at_any_size),
        cmocka_unit_test(a_p_value_is_near_that_of_fishers_exact_test),
        cmocka_unit_test(rates_do_not_overstate_at_any_size),
        cmocka_unit_test(names_pair_without_versions_and_suffixes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
