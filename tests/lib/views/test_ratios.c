#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "lib/views/ratios.h"

static void assert_formulas(const char *events, const char *expected) {
    g_auto(GStrv) names = g_strsplit(events, " ", -1);
    g_autoptr(Profile) profile = profile_new();
    for (char **name = names; *name; name++)
        g_array_append_vals(profile->events, &(Event){.name = *name}, 1);
    g_autoptr(GArray) ratios = ratios_find(profile);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < ratios->len; i++)
        g_string_append_printf(text, "%s=%s;", g_array_index(ratios, Ratio, i).name,
                               g_array_index(ratios, Ratio, i).formula);
    assert_string_equal(text->str, expected);
}

static void a_ratio_needs_both_events(G_GNUC_UNUSED void **state) {
    assert_formulas("cycles cache-misses", "");
    assert_formulas("cache-misses cache-references instructions",
                    "cache_miss_percent=100 * cache-misses / cache-references;"
                    "cache_mpki=1000 * cache-misses / instructions;");
    assert_formulas("branch-instructions branch-misses",
                    "branch_miss_percent=100 * branch-misses / branch-instructions;");
}

static void both_events_must_count_the_same_modes(G_GNUC_UNUSED void **state) {
    assert_formulas("cycles instructions:u", "");
    assert_formulas("cycles:upp instructions:u", "ipc:u=instructions:u / cycles:upp;");
    assert_formulas("cpu/cpu-cycles/u instructions:u", "ipc:u=instructions:u / cpu/cpu-cycles/u;");
    assert_formulas("cpu_core/cpu-cycles/ cpu_atom/instructions/ instructions", "");
    assert_formulas("cpu_core/cpu-cycles/ cpu_core/instructions/",
                    "ipc:cpu_core/=cpu_core/instructions/ / cpu_core/cpu-cycles/;");
}

static void a_value_is_by_counts_and_needs_enough_samples(G_GNUC_UNUSED void **state) {
    Ratio ratio = {.numerator = 1, .denominator = 0, .scale = 100};
    Amount amounts[] = {{.samples = RATIO_LEAST_SAMPLES, .count = 8000},
                        {.samples = RATIO_LEAST_SAMPLES, .count = 2000}};
    double value;
    assert_true(ratio_value(&ratio, amounts, &value));
    assert_true(value == 25);
    amounts[0].samples--;
    assert_false(ratio_value(&ratio, amounts, &value));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ratio_needs_both_events),
        cmocka_unit_test(both_events_must_count_the_same_modes),
        cmocka_unit_test(a_value_is_by_counts_and_needs_enough_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
