#include "tools/cluster/analysis.h"

#include <math.h>

/* In units of noise, and in standard errors. */
#define LEAST_DIFFERENCE 2.5
#define LEAST_ERRORS 3.5

bool analysis_differs(const Analysis *analysis, size_t group, size_t column, double factor) {
    const Counts *counts = analysis->matrix->counts;
    double distance =
        fabs(counts_scale(counts, column, analysis_mean(analysis, group, column)) -
             counts_scale(counts, column, factor * analysis_mean(analysis, 0, column)));
    double variance = fmax(1, analysis->anova[column].within) *
                      (1 / (double)analysis->sizes[group] + 1 / (double)analysis->sizes[0]);
    return distance >= fmax(LEAST_DIFFERENCE, LEAST_ERRORS * sqrt(variance));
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
        if (analysis_differs(analysis, group, j, 1))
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
            separates |= analysis_differs(analysis, group, j, 1);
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
