#include "tools/statistics/groups.h"

#include <gsl/gsl_cblas.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>

#include "tools/statistics/gaps.h"
#include "tools/statistics/kmeans.h"
#include "tools/statistics/ward.h"

/* Rows that differ by less of their samples are alike, even if they are far above the median. */
#define LEAST_SHARE 0.025
#define STRAGGLERS_ONE_IN 20
/* Some rows are noisier than others. */
#define CHANCE_MARGIN 1.25
#define FEW_ROWS 1000

/* Among rows that are alike, k-means takes more rounds to settle the more of them there are. */
static const Effort proposing = {.starts = 3, .rounds = 12, .most_points = FEW_ROWS};

typedef struct {
    const Counts *counts;
    Method method;
    GRand *random;
    uint32_t *labels;
    GPtrArray *orders; /* for each column, the rows by rising count; NULL if it cannot matter */

    /* The group being split. */
    uint32_t group;
    uint32_t *rows;
    Points scaled, raw;
    double *values;   /* along the latest axis, rising */
    uint32_t *ranked; /* the row of each */
} Search;

typedef struct {
    Cut cut;
    uint32_t *rows; /* in the order of its axis */
} Split;

static void run_method(Method method, const Points *points, size_t k, Effort effort, GRand *random,
                       uint32_t *labels) {
    if (method == METHOD_KMEANS) {
        kmeans(points, k, effort, random, labels);
        return;
    }
    g_autoptr(Dendrogram) tree = ward_new(points, NULL, random);
    dendrogram_cut(tree, k, labels);
}

static uint32_t *sort_column(const Search *search, size_t column) {
    const Counts *counts = search->counts;
    size_t n = counts->n_rows;
    g_autofree size_t *order = g_new(size_t, n);
    for (size_t i = 0; i < n; i++)
        search->values[i] = counts->scaled[i * counts->width + column];
    gsl_sort_index(order, search->values, 1, n);
    uint32_t *rows = g_new(uint32_t, n);
    for (size_t i = 0; i < n; i++)
        rows[i] = order[i];
    return rows;
}

static void sort_columns(const Search *search) {
    const Counts *counts = search->counts;
    g_ptr_array_set_size(search->orders, (int)counts->width);
    for (size_t i = 0; i < counts->n_rows; i++) {
        const double *row = counts->raw + i * counts->width;
        for (size_t j = 0; j < counts->width; j++)
            if (!search->orders->pdata[j] &&
                row[j] > LEAST_SHARE * row[counts_total_column(counts, j)])
                search->orders->pdata[j] = sort_column(search, j);
    }
}

static void take_group(Search *search, uint32_t group) {
    const Counts *counts = search->counts;
    size_t n = 0;
    for (uint32_t i = 0; i < counts->n_rows; i++)
        if (search->labels[i] == group) {
            search->scaled.at[n] = counts->scaled + i * counts->width;
            search->raw.at[n] = counts->raw + i * counts->width;
            search->rows[n++] = i;
        }
    search->group = group;
    search->scaled.n = search->raw.n = n;
}

static void try_axis(const Search *search, Axis axis, Split *best) {
    axis.values = search->values;
    axis.n = search->scaled.n;
    axis.weight /= (double)search->counts->n_events;
    Cut cut = axis_cut(&axis);
    if (cut.clarity > best->cut.clarity) {
        best->cut = cut;
        memcpy(best->rows, search->ranked, axis.n * sizeof *best->rows);
    }
}

static void try_column(const Search *search, size_t column, Split *best) {
    const Counts *counts = search->counts;
    const uint32_t *order = search->orders->pdata[column];
    if (!order)
        return;
    size_t n = 0;
    for (size_t i = 0; i < counts->n_rows; i++)
        if (search->labels[order[i]] == search->group) {
            search->values[n] = counts->scaled[order[i] * counts->width + column];
            search->ranked[n++] = order[i];
        }
    const double *top = counts->raw + search->ranked[n - 1] * counts->width;
    double least = counts->raw[search->ranked[0] * counts->width + column];
    double total = top[counts_total_column(counts, column)];
    if (top[column] - least > LEAST_SHARE * total)
        try_axis(search,
                 (Axis){.weight = top[column] / total,
                        .assumed = counts_assumed(counts, column, top[column])},
                 best);
}

/* The line through the means of two sides. */
static void try_sides(const Search *search, const uint32_t *sides, Split *best) {
    size_t n = search->scaled.n, p = search->scaled.dimensions, sizes[2];
    g_autofree double *means = g_new0(double, 2 * p), *raw = g_new0(double, 2 * p);
    g_autofree double *direction = g_new(double, p), *along = g_new(double, n);
    points_means(&search->scaled, sides, 2, means, sizes);
    points_means(&search->raw, sides, 2, raw, sizes);
    double length = sqrt(squared_distance(means, means + p, p));
    if (!sizes[0] || !sizes[1] || length == 0)
        return;
    /* Noise that is in proportion to the counts may be common to them all, and then adds up. */
    double common = 0, moved = 0, total = 0;
    for (size_t j = 0; j < p; j++) {
        double larger = fmax(raw[j], raw[p + j]);
        direction[j] = (means[p + j] - means[j]) / length;
        common += fabs(direction[j]) * counts_proportional(search->counts, j, larger);
        moved += fabs(raw[j] - raw[p + j]);
        total += larger;
    }
    if (moved < 2 * LEAST_SHARE * total)
        return;
    double unit = fmax(1, common);
    for (size_t i = 0; i < n; i++)
        along[i] = cblas_ddot((int)p, search->scaled.at[i], 1, direction, 1) / unit;
    g_autofree size_t *order = g_new(size_t, n);
    gsl_sort_index(order, along, 1, n);
    for (size_t i = 0; i < n; i++) {
        search->values[i] = along[order[i]];
        search->ranked[i] = search->rows[order[i]];
    }
    /* The two means use up two rows' worth of scatter, for which the assumed noise stands in. */
    double variance = (points_scatter(&search->scaled, sides, means) + 2 * (double)p) / (double)n;
    try_axis(search,
             (Axis){.weight = 0.5,
                    .assumed = fmin(1, common),
                    .chance = CHANCE_MARGIN * sqrt(variance) / unit},
             best);
}

static void single_out_farthest(const Points *points, uint32_t *sides) {
    g_autofree double *mean = g_new(double, points->dimensions);
    points_means(points, NULL, 1, mean, &(size_t){0});
    size_t farthest = 0;
    double most = 0;
    for (size_t i = 0; i < points->n; i++) {
        double distance = squared_distance(points->at[i], mean, points->dimensions);
        farthest = distance > most ? i : farthest;
        most = fmax(most, distance);
    }
    for (size_t i = 0; i < points->n; i++)
        sides[i] = i == farthest;
}

/* Moves one side of the group being split to `new_group`, if it has two. */
static bool split_group(const Search *search, uint32_t new_group) {
    size_t n = search->scaled.n;
    if (n < 2)
        return false;
    g_autofree uint32_t *sides = g_new(uint32_t, n), *rows = g_new(uint32_t, n);
    Split best = {.rows = rows};
    for (size_t column = 0; column < search->counts->width; column++)
        try_column(search, column, &best);
    /* Stragglers go first, since they would only mislead the method. */
    if (!best.cut.is_gap || MIN(best.cut.below, n - best.cut.below) > n / STRAGGLERS_ONE_IN) {
        Cut by_column = best.cut;
        best.cut.clarity = by_column.is_gap ? 1 : 0;
        run_method(search->method, &search->scaled, 2, proposing, search->random, sides);
        try_sides(search, sides, &best);
    }
    if (!best.cut.below) {
        single_out_farthest(&search->scaled, sides);
        try_sides(search, sides, &best);
    }
    for (size_t i = 0; i < best.cut.below; i++)
        search->labels[rows[i]] = new_group;
    return best.cut.below > 0;
}

static void choose_groups(const Counts *counts, Method method, GRand *random, uint32_t *labels) {
    size_t n = counts->n_rows;
    g_autoptr(GPtrArray) orders = g_ptr_array_new_with_free_func(g_free);
    g_autofree uint32_t *rows = g_new(uint32_t, n), *ranked = g_new0(uint32_t, n);
    g_autofree double *values = g_new(double, n);
    g_autofree const double **at = g_new(const double *, 2 * n);
    Search search = {.counts = counts,
                     .method = method,
                     .random = random,
                     .labels = memset(labels, 0, n * sizeof *labels),
                     .orders = orders,
                     .rows = rows,
                     .scaled = {at, 0, counts->n_features},
                     .raw = {at + n, 0, counts->n_features},
                     .values = values,
                     .ranked = ranked};
    sort_columns(&search);
    for (uint32_t group = 0, k = 1; group < k && k < MOST_GROUPS;) {
        take_group(&search, group);
        if (split_group(&search, k))
            k++;
        else
            group++;
    }
}

/* By size, and then by their first rows. */
static size_t number_groups(uint32_t *labels, size_t n) {
    size_t sizes[MOST_GROUPS] = {0}, firsts[MOST_GROUPS] = {0}, k = 0;
    for (size_t i = n; i-- > 0;) {
        k += sizes[labels[i]]++ == 0;
        firsts[labels[i]] = i;
    }
    uint32_t numbers[MOST_GROUPS] = {0};
    for (size_t a = 0; a < MOST_GROUPS; a++)
        for (size_t b = 0; b < MOST_GROUPS; b++)
            numbers[a] += sizes[b] > sizes[a] || (sizes[b] == sizes[a] && firsts[b] < firsts[a]);
    for (size_t i = 0; i < n; i++)
        labels[i] = numbers[labels[i]];
    return k;
}

size_t groups_find(const Counts *counts, const Grouping *grouping, uint32_t *labels) {
    if (counts->n_rows == 0)
        return 0;
    g_autoptr(GRand) random = g_rand_new_with_seed(grouping->seed);
    if (grouping->n_groups) {
        Points points = counts_points(counts, counts->scaled, counts->n_features);
        Effort effort = {.starts = points.n <= FEW_ROWS ? 20 : 4, .rounds = 60};
        run_method(grouping->method, &points, grouping->n_groups, effort, random, labels);
        g_free(points.at);
    } else {
        choose_groups(counts, grouping->method, random, labels);
    }
    return number_groups(labels, counts->n_rows);
}
