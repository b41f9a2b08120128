/* How many groups are found in simulated workers. Seeds are fixed, so the counts are too. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <gsl/gsl_randist.h>
#include <math.h>

#include "tools/statistics/groups.h"

typedef struct {
    size_t rows, features;
    double samples; /* of a row, shared among the features as 1, 1/2, 1/3... */
    double common;  /* the deviation of the logarithm of a row's speed */
    double own;     /* and of each of its features' */
    double waiting; /* the mean share of an exponential wait, which goes to the last feature */
    /* Row i of the first `odd` has 1 + (factor - 1) * (1 + i % levels) times as much in... */
    size_t odd, levels;
    double factor;
    size_t first, last; /* these features, */
    bool alternates;    /* or that much less in every second */
} Workers;

static Counts *simulate(const Workers *w, gsl_rng *random) {
    Counts *counts = counts_new(w->rows, w->features, 1);
    double sum = 0;
    for (size_t j = 0; j < w->features; j++)
        sum += 1 / (double)(j + 1);
    for (size_t i = 0; i < w->rows; i++) {
        double samples = w->samples * gsl_ran_lognormal(random, 0, w->common);
        for (size_t j = 0; j < w->features; j++) {
            double mean = samples / sum / (double)(j + 1) * gsl_ran_lognormal(random, 0, w->own);
            if (i < w->odd && j >= w->first && j <= w->last)
                mean *= pow(1 + (w->factor - 1) * (double)(1 + i % MAX(w->levels, 1)),
                            w->alternates && j % 2 ? -1 : 1);
            if (j + 1 == w->features)
                mean += samples * gsl_ran_exponential(random, w->waiting);
            counts->raw[i * counts->width + j] = gsl_ran_poisson(random, mean);
        }
    }
    counts_finish(counts);
    return counts;
}

/* In how many trials the groups are not the planted ones. The methods take turns. */
static unsigned mistakes(Workers w, bool is_planted, unsigned trials) {
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    g_autofree uint32_t *labels = g_new(uint32_t, w.rows);
    size_t levels = is_planted ? MAX(w.levels, 1) : 0;
    unsigned n = 0;
    for (unsigned trial = 0; trial < trials; trial++) {
        g_autoptr(Counts) counts = simulate(&w, random);
        size_t k = groups_find(counts, &(Grouping){trial % 2, trial, 0}, labels), misplaced = 0;
        for (size_t i = 0; levels && i < w.rows; i++)
            misplaced += labels[i] != labels[i < w.odd ? i % levels : w.rows - 1];
        n += k != levels + 1 || misplaced > w.rows / 100;
    }
    gsl_rng_free(random);
    return n;
}

static void identical_workers_are_one_group_with_few_samples_or_many(G_GNUC_UNUSED void **state) {
    for (size_t rows = 2; rows < 100; rows += rows / 2)
        for (int power = 0; power < 4; power++)
            assert_int_equal(mistakes((Workers){rows, 30, 30 * pow(30, power), .odd = 0}, false, 6),
                             0);
    assert_int_equal(mistakes((Workers){10000, 8, 50, .odd = 0}, false, 2), 0);
}

static void workers_on_a_time_shared_machine_are_one_group(G_GNUC_UNUSED void **state) {
    unsigned alarms = 0, trials = 0;
    for (size_t rows = 2; rows < 100; rows += rows / 2)
        for (int power = 0; power < 3; power++, trials += 10)
            alarms += mistakes(
                (Workers){rows, 20, 200 * pow(30, power), 0.1, 0.05, .waiting = 0.02}, false, 10);
    assert_in_range(alarms, 0, trials / 30);
    assert_int_equal(mistakes((Workers){10000, 8, 1e5, 0.2, 0.1, .waiting = 0.05}, false, 2), 0);
}

static void a_tiny_difference_is_no_group_however_significant(G_GNUC_UNUSED void **state) {
    Workers all = {20, 100, 1e8, .odd = 10, .factor = 1.08, .last = 99};
    Workers rare = {20, 100, 1e8, .odd = 10, .factor = 3, .first = 50, .last = 50};
    assert_int_equal(mistakes(all, false, 2) + mistakes(rare, false, 2), 0);
}

static void a_straggler_is_found_among_20_and_10000(G_GNUC_UNUSED void **state) {
    assert_int_equal(mistakes((Workers){20, 30, 1000, 0.03, .odd = 1, .factor = 2}, true, 20), 0);
    assert_int_equal(mistakes((Workers){10000, 8, 1000, 0.03, .odd = 1, .factor = 2}, true, 2), 0);
}

static void a_straggler_with_the_same_mix_is_found(G_GNUC_UNUSED void **state) {
    Workers w = {20, 30, 2000, 0.02, .odd = 1, .factor = 1.5, .last = 29};
    assert_int_equal(mistakes(w, true, 20), 0);
    w.rows = 10000;
    w.features = 8;
    assert_int_equal(mistakes(w, true, 2), 0);
}

static void a_row_that_differs_a_little_in_many_features_is_found(G_GNUC_UNUSED void **state) {
    Workers w = {100,         200,         3000,        .odd = 1,
                 .factor = 4, .first = 40, .last = 199, .alternates = true};
    assert_int_equal(mistakes(w, true, 4), 0);
}

static void a_few_such_rows_among_thousands_are_found(G_GNUC_UNUSED void **state) {
    Workers w = {3000,        60,          1000,       .odd = 60,
                 .factor = 4, .first = 20, .last = 59, .alternates = true};
    assert_int_equal(mistakes(w, true, 1), 0);
}

static void groups_in_a_line_are_all_found(G_GNUC_UNUSED void **state) {
    assert_int_equal(
        mistakes((Workers){20, 10, 1e5, 0.01, .odd = 15, .levels = 3, .factor = 2}, true, 10), 0);
    assert_int_equal(
        mistakes((Workers){400, 10, 1e4, 0.01, .odd = 300, .levels = 3, .factor = 2}, true, 2), 0);
}

static void large_groups_whose_tails_touch_are_found(G_GNUC_UNUSED void **state) {
    assert_int_equal(mistakes((Workers){2000, 5, 150, .odd = 600, .factor = 2}, true, 2), 0);
}

static void two_rows_that_differ_threefold_are_two_groups(G_GNUC_UNUSED void **state) {
    assert_int_equal(mistakes((Workers){2, 3, 1000, .odd = 1, .factor = 3}, true, 10), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identical_workers_are_one_group_with_few_samples_or_many),
        cmocka_unit_test(workers_on_a_time_shared_machine_are_one_group),
        cmocka_unit_test(a_tiny_difference_is_no_group_however_significant),
        cmocka_unit_test(a_straggler_is_found_among_20_and_10000),
        cmocka_unit_test(a_straggler_with_the_same_mix_is_found),
        cmocka_unit_test(a_row_that_differs_a_little_in_many_features_is_found),
        cmocka_unit_test(a_few_such_rows_among_thousands_are_found),
        cmocka_unit_test(groups_in_a_line_are_all_found),
        cmocka_unit_test(large_groups_whose_tails_touch_are_found),
        cmocka_unit_test(two_rows_that_differ_threefold_are_two_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
