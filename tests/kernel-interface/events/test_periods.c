#include "kernel-interface/events/periods.h"

#include "lib/base/units.h"
#include "tests/kernel-interface/fake_machine.h"

#define LIMIT "/proc/sys/kernel/perf_event_max_sample_rate"

static Pace choose(EventRequest request, EventUnit unit, unsigned n_notices) {
    g_autoptr(GPtrArray) notices = g_ptr_array_new_with_free_func(g_free);
    Pace pace = pace_choose(&request, &(EventCode){.unit = unit}, 50, notices);
    assert_int_equal(notices->len, n_notices);
    return pace;
}

/* The rate that results is at most the one asked for, and within 1% of it. */
static void assert_near(uint64_t period, uint64_t plain) {
    assert_in_range(period, plain, plain + plain / 100);
}

static void a_clock_s_period_follows_from_the_rate(G_GNUC_UNUSED void **state) {
    Pace pace = choose((EventRequest){.name = "cpu-clock"}, EVENT_COUNTS_NANOSECONDS, 0);
    assert_true(pace.rate_hz == 50 && !pace.guessed);
    assert_near(pace.period, 20000000);
    pace = choose((EventRequest){"cpu-clock", .rate_hz = 1000}, EVENT_COUNTS_NANOSECONDS, 0);
    assert_near(pace.period, 1000000);
}

/* Work that repeats is cut into ten equal jobs. In whole repeats that hold about 800 samples and
 * last 8 s or more, chance alone would often give a job 25% more or less than its share. */
static void assert_jobs_are_sampled_alike(uint64_t period_ns, uint64_t work_ns) {
    uint64_t span_ns = (MAX(8 * NS_PER_SECOND, 800 * period_ns) / work_ns + 1) * work_ns;
    uint64_t jobs[10] = {0}, share = span_ns / period_ns / 10;
    for (uint64_t time_ns = 0; time_ns < span_ns; time_ns += period_ns)
        jobs[time_ns % work_ns * 10 / work_ns]++;
    for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++)
        assert_in_range(jobs[i], share - share / 4, share + share / 4);
}

static void no_rate_keeps_step_with_common_work(G_GNUC_UNUSED void **state) {
    static const uint32_t rates_hz[] = {1, 10, 19, 20, 49, 50, 60, 99, 100, 250, 997, 1000, 10000};
    static const uint64_t works_ns[] = {60000000000, 1000000000, 100000000, 20000000,
                                        16666667,    10000000,   4000000,   1000000};
    for (size_t r = 0; r < G_N_ELEMENTS(rates_hz); r++) {
        EventRequest request = {"cpu-clock", .rate_hz = rates_hz[r]};
        uint64_t period_ns = choose(request, EVENT_COUNTS_NANOSECONDS, 0).period;
        assert_near(period_ns, NS_PER_SECOND / rates_hz[r]);
        for (size_t w = 0; w < G_N_ELEMENTS(works_ns); w++)
            assert_jobs_are_sampled_alike(period_ns, works_ns[w]);
    }
}

static void the_default_rate_sees_most_brief_jobs_of_a_second_in_8_s(G_GNUC_UNUSED void **state) {
    EventRequest request = {"cpu-clock", .rate_hz = 49};
    uint64_t period_ns = choose(request, EVENT_COUNTS_NANOSECONDS, 0).period;
    bool seen[200] = {false};
    unsigned n_seen = 0;
    for (uint64_t time_ns = 0; time_ns < 8 * NS_PER_SECOND; time_ns += period_ns) {
        bool *job = &seen[time_ns % NS_PER_SECOND / (5 * NS_PER_MS)];
        n_seen += !*job;
        *job = true;
    }
    assert_in_range(n_seen, 172, 200); /* what samples at random times would see */
}

static void cycles_start_from_the_highest_frequency(G_GNUC_UNUSED void **state) {
    assert_true(choose((EventRequest){.name = "cycles"}, EVENT_COUNTS_CYCLES, 0).guessed);
    machine_write("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", "3000000\n");
    Pace pace = choose((EventRequest){.name = "cycles"}, EVENT_COUNTS_CYCLES, 0);
    assert_true(pace.guessed);
    assert_near(pace.period, 60000001);
    assert_true(pace.period > 60100000);
}

static void a_given_period_is_kept_and_never_retuned(G_GNUC_UNUSED void **state) {
    Pace pace = choose((EventRequest){"instructions", .period = 1000}, EVENT_COUNTS_OTHER, 0);
    assert_true(pace.period == 1000 && pace.rate_hz == 0);
    assert_int_equal(pace_retune(&pace, 1e12, NS_PER_SECOND), 1000);
}

static void what_is_past_the_kernel_s_limit_is_clamped_and_said(G_GNUC_UNUSED void **state) {
    machine_write(LIMIT, "2000\n");
    const EventUnit unit = EVENT_COUNTS_NANOSECONDS;
    assert_near(choose((EventRequest){"cpu-clock", .rate_hz = 2000}, unit, 0).period, 500000);
    assert_near(choose((EventRequest){"cpu-clock", .rate_hz = 2001}, unit, 1).period, 500000);
    assert_near(choose((EventRequest){"cpu-clock", .period = 7}, unit, 1).period, 500000);
    machine_write(LIMIT, "2000000\n");
    assert_near(choose((EventRequest){"cpu-clock", .period = 1000}, unit, 1).period, 10000);
}

static void a_guess_is_retuned_only_on_clear_evidence(G_GNUC_UNUSED void **state) {
    const Pace pace = {.period = 1000001, .interval_ns = 10000000, .guessed = true};
    assert_int_equal(pace_retune(&pace, 1.4e8, NS_PER_SECOND), pace.period);
    assert_int_equal(pace_retune(&pace, 1e9, 10 * NS_PER_MS), pace.period);
    assert_int_equal(pace_retune(&pace, 8e9, 2 * NS_PER_SECOND), 40000001);
    assert_int_equal(pace_retune(&pace, 5e7, NS_PER_SECOND), 500001);
}

static void an_absent_event_s_period_falls_by_steps_but_not_to_0(G_GNUC_UNUSED void **state) {
    Pace pace = {.period = 1600001, .interval_ns = 10000000, .guessed = true};
    assert_int_equal(pace_retune(&pace, 0, NS_PER_SECOND), 100001);
    for (int i = 0; i < 20; i++)
        pace.period = pace_retune(&pace, 0, NS_PER_SECOND);
    assert_in_range(pace.period, 1, 100001);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(a_clock_s_period_follows_from_the_rate),
        machine_test(no_rate_keeps_step_with_common_work),
        machine_test(the_default_rate_sees_most_brief_jobs_of_a_second_in_8_s),
        machine_test(cycles_start_from_the_highest_frequency),
        machine_test(a_given_period_is_kept_and_never_retuned),
        machine_test(what_is_past_the_kernel_s_limit_is_clamped_and_said),
        machine_test(a_guess_is_retuned_only_on_clear_evidence),
        machine_test(an_absent_event_s_period_falls_by_steps_but_not_to_0),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
