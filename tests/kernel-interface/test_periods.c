#include "kernel-interface/periods.h"

#include "lib/base/units.h"
#include "tests/kernel-interface/fake_machine.h"

#define LIMIT "/proc/sys/kernel/perf_event_max_sample_rate"

static Pace choose(EventRequest request, EventUnit unit, unsigned n_notices) {
    g_autoptr(GPtrArray) notices = g_ptr_array_new_with_free_func(g_free);
    Pace pace = pace_choose(&request, &(EventCode){.unit = unit}, 50, notices);
    assert_int_equal(notices->len, n_notices);
    return pace;
}

static void a_clock_s_period_follows_from_the_rate(G_GNUC_UNUSED void **state) {
    Pace pace = choose((EventRequest){.name = "cpu-clock"}, EVENT_COUNTS_NANOSECONDS, 0);
    assert_true(pace.period == 20000000 && pace.rate_hz == 50 && !pace.guessed);
    pace = choose((EventRequest){"cpu-clock", .rate_hz = 1000}, EVENT_COUNTS_NANOSECONDS, 0);
    assert_int_equal(pace.period, 1000000);
}

static void cycles_are_guessed_unless_the_frequency_is_known(G_GNUC_UNUSED void **state) {
    assert_true(choose((EventRequest){.name = "cycles"}, EVENT_COUNTS_CYCLES, 0).guessed);
    machine_write("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", "3000000\n");
    Pace pace = choose((EventRequest){.name = "cycles"}, EVENT_COUNTS_CYCLES, 0);
    assert_true(pace.period == 60000001 && !pace.guessed);
}

static void a_given_period_is_kept_and_never_retuned(G_GNUC_UNUSED void **state) {
    Pace pace = choose((EventRequest){"instructions", .period = 1000}, EVENT_COUNTS_OTHER, 0);
    assert_true(pace.period == 1000 && pace.rate_hz == 0);
    assert_int_equal(pace_retune(&pace, 1e12, NS_PER_SECOND), 1000);
}

static void what_is_past_the_kernel_s_limit_is_clamped_and_said(G_GNUC_UNUSED void **state) {
    machine_write(LIMIT, "2000\n");
    const EventUnit unit = EVENT_COUNTS_NANOSECONDS;
    assert_int_equal(choose((EventRequest){"cpu-clock", .rate_hz = 2000}, unit, 0).period, 500000);
    assert_int_equal(choose((EventRequest){"cpu-clock", .rate_hz = 2001}, unit, 1).period, 500000);
    assert_int_equal(choose((EventRequest){"cpu-clock", .period = 7}, unit, 1).period, 500000);
    machine_write(LIMIT, "2000000\n");
    assert_int_equal(choose((EventRequest){"cpu-clock", .period = 1000}, unit, 1).period, 10000);
}

static void a_guess_is_retuned_only_on_clear_evidence(G_GNUC_UNUSED void **state) {
    const Pace pace = {.period = 1000001, .rate_hz = 100, .guessed = true};
    assert_int_equal(pace_retune(&pace, 1.4e8, NS_PER_SECOND), pace.period);
    assert_int_equal(pace_retune(&pace, 1e9, 10 * NS_PER_MS), pace.period);
    assert_int_equal(pace_retune(&pace, 8e9, 2 * NS_PER_SECOND), 40000001);
    assert_int_equal(pace_retune(&pace, 5e7, NS_PER_SECOND), 500001);
}

static void an_absent_event_s_period_falls_by_steps_but_not_to_0(G_GNUC_UNUSED void **state) {
    Pace pace = {.period = 1600001, .rate_hz = 100, .guessed = true};
    assert_int_equal(pace_retune(&pace, 0, NS_PER_SECOND), 100001);
    for (int i = 0; i < 20; i++)
        pace.period = pace_retune(&pace, 0, NS_PER_SECOND);
    assert_in_range(pace.period, 1, 100001);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(a_clock_s_period_follows_from_the_rate),
        machine_test(cycles_are_guessed_unless_the_frequency_is_known),
        machine_test(a_given_period_is_kept_and_never_retuned),
        machine_test(what_is_past_the_kernel_s_limit_is_clamped_and_said),
        machine_test(a_guess_is_retuned_only_on_clear_evidence),
        machine_test(an_absent_event_s_period_falls_by_steps_but_not_to_0),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
