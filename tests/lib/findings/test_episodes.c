/* Episodes in simulated days: none in noise, and those that are planted. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <gsl/gsl_randist.h>
#include <math.h>
#include <stdlib.h>

#include "lib/findings/episodes.h"

#define STEPS 1440
#define SAMPLES_PER_CPU (49 * 60.0)
#define COMMANDS 50

typedef enum {
    NOISE_POISSON,
    NOISE_GAMMA,
    NOISE_LOGNORMAL,
    NOISE_DRIFTING, /* each minute is much like the one before */
    N_NOISES,
} Noise;

typedef struct {
    double cpus, cycle, spread;
    Noise noise;
    uint32_t from, to; /* the steps in which the load is multiplied, and added to */
    double factor, added;
    double thinned; /* if not 0, before step 700 a sample stands for this many */
} Day;

static gsl_rng *rng;

static GArray *episodes_of(Day day) {
    Load loads[STEPS];
    double watched[STEPS], drift = 0, phase = gsl_rng_uniform(rng), spread = day.spread;
    for (uint32_t t = 0; t < STEPS; t++) {
        double cpus = day.cpus * (1 + day.cycle * sin(2 * M_PI * ((double)t / STEPS + phase)));
        if (day.noise == NOISE_GAMMA)
            cpus *= gsl_ran_gamma(rng, 1 / (spread * spread), spread * spread);
        if (day.noise == NOISE_LOGNORMAL)
            cpus *= gsl_ran_lognormal(rng, 0, spread);
        if (day.noise == NOISE_DRIFTING)
            cpus *= exp(drift = 0.9 * drift + gsl_ran_gaussian(rng, spread / 2 * sqrt(0.19)));
        if (t >= day.from && t < day.to)
            cpus = cpus * day.factor + day.added;
        double weight = day.thinned > 0 && t < 700 ? day.thinned : 1;
        double samples = gsl_ran_poisson(rng, cpus * SAMPLES_PER_CPU / weight);
        loads[t] = (Load){samples * weight * 60 / SAMPLES_PER_CPU, samples};
        watched[t] = 60;
    }
    return episodes_find(&(Curve){loads, watched, STEPS, NS_PER_MINUTE, 0.05, NULL});
}

/* STEADY_DAYS asks for more. */
static void few_steady_days_have_an_episode(G_GNUC_UNUSED void **state) {
    const char *asked = getenv("STEADY_DAYS");
    long n_days = asked ? strtol(asked, NULL, 10) : 24, n_noisy = 0;
    for (long d = 0; d < n_days; d++) {
        guint n = 0;
        for (int c = 0; c < COMMANDS; c++) {
            g_autoptr(GArray) episodes = episodes_of((Day){
                8 * pow(0.85, c), (double)(d / N_NOISES % 2) * 0.8, gsl_ran_flat(rng, 0.05, 0.8),
                (Noise)(d % N_NOISES), .thinned = d % 3 == 2 ? 200 : 0});
            n += episodes->len;
        }
        n_noisy += n > 0;
    }
    print_message("%ld of %ld days had an episode\n", n_noisy, n_days);
    assert_true(20 * n_noisy < n_days);
}

/* In at least 18 of 20 days it is the only episode, and starts within `slack` steps. */
static void assert_found(Day day, bool is_lasting, uint32_t slack) {
    int n_found = 0;
    for (int i = 0; i < 20; i++) {
        g_autoptr(GArray) episodes = episodes_of(day);
        const Episode *episode = (const void *)episodes->data;
        n_found +=
            episodes->len == 1 && episode->is_lasting == is_lasting &&
            episode->from + slack >= day.from && episode->from <= day.from + slack &&
            (day.to == STEPS || (episode->to + slack >= day.to && episode->to <= day.to + slack));
    }
    assert_in_range(n_found, 18, 20);
}

static void a_job_is_found(G_GNUC_UNUSED void **state) {
    assert_found((Day){.from = 180, .to = 181, .added = 0.3}, false, 0);
    assert_found((Day){.cpus = 0.001, .from = 180, .to = 400, .added = 1}, false, 0);
}

static void a_spike_is_found_in_a_noisy_load(G_GNUC_UNUSED void **state) {
    assert_found((Day){2, 0.5, 0.15, NOISE_GAMMA, 600, 610, .factor = 3}, false, 1);
}

static void a_rise_is_found_despite_the_time_of_day(G_GNUC_UNUSED void **state) {
    assert_found((Day){2, 0.5, .from = 600, .to = STEPS, .factor = 1.3}, true, 0);
    assert_found((Day){2, 0.5, 0.15, NOISE_GAMMA, 600, STEPS, .factor = 2}, true, 3);
}

static void a_rollback_ends_a_rise(G_GNUC_UNUSED void **state) {
    assert_found((Day){2, 0.5, .from = 600, .to = 900, .factor = 1.6}, true, 1);
}

static void the_end_of_a_dip_is_no_rise(G_GNUC_UNUSED void **state) {
    for (uint32_t length = 1; length <= 256; length *= 2)
        for (int i = 0; i < 3; i++) {
            g_autoptr(GArray) episodes =
                episodes_of((Day){2, 0, 0.05, NOISE_GAMMA, 600, 600 + length, .factor = 0.3 * i});
            assert_int_equal(episodes->len, 0);
        }
}

int main(void) {
    rng = gsl_rng_alloc(gsl_rng_mt19937);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_is_found),
        cmocka_unit_test(a_spike_is_found_in_a_noisy_load),
        cmocka_unit_test(a_rise_is_found_despite_the_time_of_day),
        cmocka_unit_test(a_rollback_ends_a_rise),
        cmocka_unit_test(the_end_of_a_dip_is_no_rise),
        cmocka_unit_test(few_steady_days_have_an_episode),
    };
    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    gsl_rng_free(rng);
    return n_failed;
}
