#include "tools/statistics/variance.h"

#include <gsl/gsl_blas.h>
#include <gsl/gsl_eigen.h>
#include <math.h>

/* Less is what rounding leaves. */
#define LEAST_VARIANCE 1e-9

static void subtract(const double *point, const double *mean, size_t p, double *difference) {
    for (size_t j = 0; j < p; j++)
        difference[j] = point[j] - mean[j];
}

Components components_find(const Points *points, size_t most) {
    size_t n = points->n, p = points->dimensions;
    if (n < 2 || p == 0)
        return (Components){0};
    g_autofree double *mean = g_new(double, p), *centred = g_new(double, p);
    gsl_vector_view row = gsl_vector_view_array(centred, p);
    points_means(points, NULL, 1, mean, &(size_t){0});
    gsl_matrix *covariance = gsl_matrix_calloc(p, p), *vectors = gsl_matrix_alloc(p, p);
    for (size_t i = 0; i < n; i++) {
        subtract(points->at[i], mean, p, centred);
        gsl_blas_dsyr(CblasLower, 1 / (double)(n - 1), &row.vector, covariance);
    }
    gsl_vector *values = gsl_vector_alloc(p);
    gsl_eigen_symmv_workspace *workspace = gsl_eigen_symmv_alloc(p);
    gsl_eigen_symmv(covariance, values, vectors, workspace);
    gsl_eigen_symmv_sort(values, vectors, GSL_EIGEN_SORT_VAL_DESC);

    Components found = {.total_variance = points_scatter(points, NULL, mean) / (double)(n - 1),
                        .variances = g_new(double, most),
                        .loadings = g_new(double, most *p),
                        .scores = g_new(double, most *n)};
    for (; found.n < MIN(most, p); found.n++) {
        found.variances[found.n] = gsl_vector_get(values, found.n);
        if (found.variances[found.n] < LEAST_VARIANCE * fmax(1, found.total_variance))
            break;
        gsl_vector_view loadings = gsl_vector_view_array(found.loadings + found.n * p, p);
        gsl_matrix_get_col(&loadings.vector, vectors, found.n);
        if (gsl_vector_get(&loadings.vector, gsl_blas_idamax(&loadings.vector)) < 0)
            gsl_blas_dscal(-1, &loadings.vector);
    }
    for (size_t i = 0; i < n; i++) {
        subtract(points->at[i], mean, p, centred);
        for (size_t c = 0; c < found.n; c++)
            found.scores[i * found.n + c] =
                cblas_ddot((int)p, centred, 1, found.loadings + c * p, 1);
    }
    gsl_eigen_symmv_free(workspace);
    gsl_vector_free(values);
    gsl_matrix_free(vectors);
    gsl_matrix_free(covariance);
    return found;
}

void components_clear(Components *components) {
    g_free(components->variances);
    g_free(components->loadings);
    g_free(components->scores);
}

Anova *anova_new(const Points *points, const uint32_t *labels, size_t k, const double *means,
                 const size_t *sizes) {
    size_t n = points->n, p = points->dimensions;
    Anova *all = g_new0(Anova, p);
    for (size_t i = 0; n > k && i < n; i++)
        for (size_t j = 0; j < p; j++)
            all[j].within += pow(points->at[i][j] - means[labels[i] * p + j], 2) / (double)(n - k);
    for (size_t j = 0; k > 1 && j < p; j++) {
        double mean = 0;
        for (size_t g = 0; g < k; g++)
            mean += means[g * p + j] * (double)sizes[g] / (double)n;
        for (size_t g = 0; g < k; g++)
            all[j].between += (double)sizes[g] * pow(means[g * p + j] - mean, 2) / (double)(k - 1);
        if (all[j].between >= LEAST_VARIANCE)
            all[j].f_ratio = all[j].between / fmax(all[j].within, all[j].between / LARGEST_F_RATIO);
    }
    return all;
}
