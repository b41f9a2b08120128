#include "tools/statistics/kmeans.h"

#include <math.h>

#define SETTLED_ONE_IN 2000

static size_t draw_weighted(const double *weights, size_t n, double total, GRand *random) {
    double left = g_rand_double(random) * total;
    size_t i = 0;
    while (i + 1 < n && (left -= weights[i]) >= 0)
        i++;
    return i;
}

/* Each centre is the best of a few points, drawn by their squared distance from those before. */
static void choose_centres(const Points *points, size_t k, GRand *random, double *centres) {
    size_t n = points->n, p = points->dimensions;
    g_autofree double *room = g_new(double, 3 * n);
    double *nearest = room, *tried = room + n, *best = room + 2 * n, total = INFINITY;
    for (size_t i = 0; i < n; i++)
        nearest[i] = INFINITY;
    for (size_t centre = 0; centre < k; centre++) {
        double least = INFINITY;
        for (int tries = centre ? 2 + (int)log((double)k) : 1; tries > 0; tries--) {
            const double *candidate = points->at[centre ? draw_weighted(nearest, n, total, random)
                                                        : g_rand_int(random) % n];
            double sum = 0;
            for (size_t i = 0; i < n; i++)
                sum += tried[i] = fmin(nearest[i], squared_distance(points->at[i], candidate, p));
            if (sum < least) {
                least = sum;
                memcpy(best, tried, n * sizeof *best);
                memcpy(centres + centre * p, candidate, p * sizeof *centres);
            }
        }
        memcpy(nearest, best, n * sizeof *best);
        total = least;
    }
}

/* Returns how many points moved. */
static size_t assign(const Points *points, const double *centres, size_t k, uint32_t *labels) {
    size_t moved = 0, p = points->dimensions;
    for (size_t i = 0; i < points->n; i++) {
        uint32_t before = labels[i];
        double least = INFINITY;
        for (uint32_t centre = 0; centre < k; centre++) {
            double distance = squared_distance(points->at[i], centres + centre * p, p);
            if (distance < least) {
                least = distance;
                labels[i] = centre;
            }
        }
        moved += labels[i] != before;
    }
    return moved;
}

static void run_starts(const Points *points, size_t k, Effort effort, GRand *random,
                       uint32_t *labels) {
    g_autofree double *centres = g_new0(double, k * points->dimensions);
    g_autofree size_t *sizes = g_new(size_t, k);
    g_autofree uint32_t *tried = g_new(uint32_t, points->n);
    double least = INFINITY;
    for (unsigned start = 0; start < effort.starts; start++) {
        choose_centres(points, k, random, centres);
        memset(tried, 0xff, points->n * sizeof *tried);
        size_t moved = SIZE_MAX;
        for (unsigned r = 0; r < effort.rounds && moved > points->n / SETTLED_ONE_IN; r++) {
            moved = assign(points, centres, k, tried);
            points_means(points, tried, k, centres, sizes);
        }
        double scatter = effort.starts > 1 ? points_scatter(points, tried, centres) : 0;
        if (scatter < least) {
            least = scatter;
            memcpy(labels, tried, points->n * sizeof *labels);
        }
    }
}

void kmeans(const Points *points, size_t k, Effort effort, GRand *random, uint32_t *labels) {
    if (!effort.most_points || points->n <= effort.most_points) {
        run_starts(points, k, effort, random, labels);
        return;
    }
    g_autofree const double **at = g_new(const double *, effort.most_points);
    Points sample = {at, effort.most_points, points->dimensions};
    for (size_t i = 0; i < sample.n; i++)
        at[i] = points->at[g_rand_int(random) % points->n];
    memset(labels, 0, points->n * sizeof *labels);
    run_starts(&sample, k, effort, random, labels);

    g_autofree double *centres = g_new0(double, k * points->dimensions);
    g_autofree size_t *sizes = g_new(size_t, k);
    points_means(&sample, labels, k, centres, sizes);
    assign(points, centres, k, labels);
    points_means(points, labels, k, centres, sizes);
    assign(points, centres, k, labels);
}
