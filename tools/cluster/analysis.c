#include "tools/cluster/analysis.h"

#include <math.h>

/* In units of noise, and in standard errors. */
#define LEAST_DIFFERENCE 2.5
#define LEAST_ERRORS 3.5
/* A squared misfit, in units of the least distance that counts. */
#define PRICE_OF_FEATURE 0.5

/* On the scale, between a group's mean and group 0's times `factor`. */
static double distance(const Analysis *analysis, size_t group, size_t column, double factor) {
    const Counts *counts = analysis->matrix->counts;
    return fabs(counts_scale(counts, column, analysis_mean(analysis, group, column)) -
                counts_scale(counts, column, factor * analysis_mean(analysis, 0, column)));
}

/* A shorter one is too small to matter, or may be chance. */
static double least_distance(const Analysis *analysis, size_t group, size_t column) {
    double variance = fmax(1, analysis->anova[column].within) *
                      (1 / (double)analysis->sizes[group] + 1 / (double)analysis->sizes[0]);
    return fmax(LEAST_DIFFERENCE, LEAST_ERRORS * sqrt(variance));
}

bool analysis_differs(const Analysis *analysis, size_t group, size_t column) {
    return distance(analysis, group, column, 1) >= least_distance(analysis, group, column);
}

/* With few samples, more in the hottest function alone is not clearly another mix. So one factor
 * must also fit as well as changing only the features that differ, each of which has a price. */
bool analysis_has_same_mix(const Analysis *analysis, size_t group) {
    const Counts *counts = analysis->matrix->counts;
    double by_factor = 0, by_features = -PRICE_OF_FEATURE;
    for (size_t j = 0; j < counts->n_features; j++) {
        size_t total = counts_total_column(counts, j);
        double own = analysis_mean(analysis, group, total);
        double usual = analysis_mean(analysis, 0, total);
        if ((own > 0) != (usual > 0))
            return false;
        double least = least_distance(analysis, group, j);
        double misfit = own > 0 ? distance(analysis, group, j, own / usual) / least : 0;
        if (misfit >= 1)
            return false;
        double change = distance(analysis, group, j, 1) / least;
        by_factor += misfit * misfit;
        by_features += change >= 1 ? PRICE_OF_FEATURE : change * change;
    }
    return by_factor <= by_features;
}

static int compare_scores(const void *a, const void *b, void *data) {
    const double *scores = data;
    return ORDER(scores[*(const uint32_t *)b], scores[*(const uint32_t *)a]);
}

GArray *analysis_differences(const Analysis *analysis, size_t group) {
    size_t n = analysis->matrix->counts->n_features;
    GArray *columns = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autofree double *sizes = g_new(double, n);
    for (uint32_t j = 0; j < n; j++) {
        sizes[j] = fabs(analysis_mean(analysis, group, j) - analysis_mean(analysis, 0, j));
        if (analysis_differs(analysis, group, j))
            g_array_append_val(columns, j);
    }
    g_array_sort_with_data(columns, compare_scores, sizes);
    return columns;
}

static void rank_features(Analysis *analysis) {
    size_t n = analysis->matrix->counts->n_features;
    g_autofree double *scores = g_new(double, n);
    analysis->ranked = g_new(uint32_t, n);
    for (uint32_t j = 0; j < n; j++) {
        bool separates = false;
        for (size_t group = 1; group < analysis->n_groups; group++)
            separates |= analysis_differs(analysis, group, j);
        analysis->n_separating += separates;
        analysis->ranked[j] = j;
        scores[j] =
            log1p(analysis->anova[j].f_ratio) + (separates ? log1p(2 * LARGEST_F_RATIO) : 0);
    }
    g_qsort_with_data(analysis->ranked, (int)n, sizeof(uint32_t), compare_scores, scores);
}

Analysis *analysis_new(const Profile *profile, const Matrix *matrix, const Grouping *grouping,
                       bool with_tree) {
    const Counts *counts = matrix->counts;
    Analysis *analysis = g_new(Analysis, 1);
    *analysis = (Analysis){profile, matrix, *grouping, .labels = g_new(uint32_t, counts->n_rows)};
    size_t k = analysis->n_groups = groups_find(counts, grouping, analysis->labels);

    Points raw = counts_points(counts, counts->raw, counts->width);
    Points scaled = counts_points(counts, counts->scaled, counts->width);
    g_autofree double *scaled_means = g_new(double, k * counts->width);
    analysis->means = g_new(double, k * counts->width);
    points_means(&raw, analysis->labels, k, analysis->means, analysis->sizes);
    points_means(&scaled, analysis->labels, k, scaled_means, analysis->sizes);
    analysis->anova = anova_new(&scaled, analysis->labels, k, scaled_means, analysis->sizes);
    rank_features(analysis);

    scaled.dimensions = counts->n_features;
    analysis->components = components_find(&scaled, MOST_COMPONENTS);
    g_autoptr(GRand) random = g_rand_new_with_seed(grouping->seed);
    /* Forced groups were cut from the tree that this seed gives. */
    bool was_cut = grouping->n_groups && grouping->method == METHOD_HIERARCHICAL;
    if (with_tree && k)
        analysis->tree = ward_new(&scaled, was_cut ? NULL : analysis->labels, random);
    g_free(raw.at);
    g_free(scaled.at);
    return analysis;
}

void analysis_free(Analysis *analysis) {
    if (!analysis)
        return;
    g_free(analysis->labels);
    g_free(analysis->means);
    g_free(analysis->anova);
    g_free(analysis->ranked);
    components_clear(&analysis->components);
    dendrogram_free(analysis->tree);
    g_free(analysis);
}
