#include "tools/statistics/gaps.h"

#include <gsl/gsl_sf_gamma.h>
#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "tools/statistics/points.h"

#define FALSE_ALARMS 0.015
/* In units of noise. */
#define LEAST_DISTANCE 5.0
#define LEAST_GAP 2.0 /* more than the step between two counts */
#define LEAST_SPACING 0.35
#define MEAN_SPACING 0.75 /* of a few normal values, in their deviations */

#define NEIGHBOURS 32
/* Where there are fewer spacings than this, expected ones stand in. */
#define LEAST_SPACINGS 7
#define VALLEY_DEPTH 3

/* Sides that spread by no more are taken to have normal noise; many values show their own tail. */
#define QUIET_DEVIATION 1.35
#define MOST_QUIET_VALUES 256

static double allowed_surprise(const Axis *axis) {
    return -log(FALSE_ALARMS * axis->weight);
}

/* Before the values tell: real workers vary by more than noise, above all by more than the part of
 * it that is assumed. */
static double expected_spread(const Axis *axis) {
    return 1.6 + 1.2 * axis->assumed;
}

/* The bound is for the best of all ways to choose sides of these sizes from normal noise. */
static bool exceeds_noise(const Axis *axis, size_t below, double deviation) {
    size_t above = axis->n - below;
    double distance =
        gsl_stats_mean(axis->values + below, 1, above) - gsl_stats_mean(axis->values, 1, below);
    double errors = distance / sqrt(1 / (double)below + 1 / (double)above);
    double choices = gsl_sf_lnchoose((unsigned)axis->n, (unsigned)below);
    return distance >= LEAST_DISTANCE &&
           errors >= axis->chance + deviation * sqrt(2 * (choices + allowed_surprise(axis)));
}

/* In an exponential tail, the spacings times the number of values beyond them are independent and
 * exponential with one mean (Renyi). */
static double spacing(const Axis *axis, size_t below) {
    return (double)MIN(below, axis->n - below) * (axis->values[below] - axis->values[below - 1]);
}

static bool is_gap(const Axis *axis, size_t below) {
    double near[NEIGHBOURS];
    size_t n = 0, beyond = MIN(below, axis->n - below);
    for (size_t step = 1; n < NEIGHBOURS && step < axis->n - beyond; step++)
        near[n++] = spacing(axis, below == beyond ? below + step : below - step);
    /* The widest quarter may be further gaps, so each counts as the widest of the rest. */
    gsl_sort(near, 1, n);
    size_t kept = n - n / 4, known = MAX(kept, LEAST_SPACINGS);
    double sum = (double)(known - kept) * MEAN_SPACING * expected_spread(axis);
    for (size_t i = 0; i < n; i++)
        sum += near[MIN(i, kept - 1)];
    sum = fmax(sum, LEAST_SPACING * (double)known);
    double surprise = (double)known * log1p(spacing(axis, below) / sum);
    /* The places of a cut share the false alarms, and those at the ends get most. */
    return surprise >= allowed_surprise(axis) + log((double)(beyond * (beyond + 1)));
}

static bool parts_quiet_sides(const Axis *axis, size_t below) {
    if (axis->n > MOST_QUIET_VALUES ||
        axis->values[below] - axis->values[below - 1] < 2 * LEAST_GAP)
        return false;
    double scatter = gsl_stats_tss(axis->values, 1, below) +
                     gsl_stats_tss(axis->values + below, 1, axis->n - below);
    double freedom = (double)(axis->n - 2), known = fmax(freedom, LEAST_SPACINGS);
    double stand_ins = (known - freedom) * pow(expected_spread(axis), 2);
    /* The cut was chosen to leave little scatter, so that understates the noise. */
    double deviation = sqrt((2 * scatter + stand_ins) / known);
    return scatter <= freedom * pow(QUIET_DEVIATION, 2) &&
           exceeds_noise(axis, below, fmax(1.15, deviation));
}

static Cut widest_gap(const Axis *axis) {
    Cut best = {0};
    for (size_t below = 1; below < axis->n; below++) {
        double width = axis->values[below] - axis->values[below - 1];
        if (width >= fmax(LEAST_GAP, best.clarity) &&
            ((is_gap(axis, below) && exceeds_noise(axis, below, 1)) ||
             parts_quiet_sides(axis, below)))
            best = (Cut){below, true, width};
    }
    return best;
}

/* Window w holds the values from steps w to w + 2, of half its width each. */
static Cut deepest_valley(const Axis *axis, double step, Cut best) {
    size_t n = (size_t)((axis->values[axis->n - 1] - axis->values[0]) / step) + 1;
    g_autofree size_t *before = g_new(size_t, n + 2), *higher = g_new0(size_t, n + 1);
    for (size_t s = 0, i = 0; s < n + 2; before[s++] = i)
        while (i < axis->n && axis->values[i] < axis->values[0] + (double)s * step)
            i++;
    for (size_t w = n; w-- > 0;)
        higher[w] = MAX(higher[w + 1], before[w + 2] - before[w]);
    for (size_t w = 2, lower = 0; w + 2 < n; w++) {
        lower = MAX(lower, before[w] - before[w - 2]);
        double peak = (double)MIN(lower, higher[w + 2]), low = (double)(before[w + 2] - before[w]);
        double depth = 1 - (low + 1) / (peak + 1), even = (peak + low) / 2;
        if (VALLEY_DEPTH * low >= peak || depth <= best.clarity)
            continue;
        double surprise = peak * log(peak / even) + (low > 0 ? low * log(low / even) : 0);
        if (surprise >= allowed_surprise(axis) + log((double)n) &&
            exceeds_noise(axis, before[w + 1], 1))
            best = (Cut){before[w + 1], false, depth};
    }
    return best;
}

Cut axis_cut(const Axis *axis) {
    double range = axis->values[axis->n - 1] - axis->values[0];
    if (range < LEAST_DISTANCE)
        return (Cut){0};
    Cut cut = widest_gap(axis);
    for (int doublings = 0; !cut.is_gap && ldexp(2 * LEAST_GAP, doublings) < range; doublings++)
        cut = deepest_valley(axis, ldexp(LEAST_GAP / 2, doublings), cut);
    return cut;
}
