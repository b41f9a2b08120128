/* The statistics of a matrix. Group 0 is the largest, and the others are compared with it. */
#pragma once

#include "tools/cluster/matrix.h"
#include "tools/statistics/groups.h"
#include "tools/statistics/variance.h"
#include "tools/statistics/ward.h"

#define MOST_COMPONENTS 5

typedef struct {
    const Profile *profile;
    const Matrix *matrix;
    Grouping grouping;
    size_t n_groups;
    uint32_t *labels; /* of each row */
    size_t sizes[MOST_GROUPS];
    double *means;    /* for each group, the samples in each column, totals too */
    Anova *anova;     /* for each column, on the scale of noise */
    uint32_t *ranked; /* the features: those that separate and then the rest, each by F-ratio */
    size_t n_separating;
    Components components;
    Dendrogram *tree; /* or NULL */
} Analysis;

Analysis *analysis_new(const Profile *profile, const Matrix *matrix, const Grouping *grouping,
                       bool with_tree);
void analysis_free(Analysis *analysis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Analysis, analysis_free)

static inline double analysis_mean(const Analysis *analysis, size_t group, size_t column) {
    return analysis->means[group * analysis->matrix->counts->width + column];
}

/* Whether a group's mean is clearly not group 0's. */
bool analysis_differs(const Analysis *analysis, size_t group, size_t column);
/* Whether its means are best described as group 0's times one factor for each event. */
bool analysis_has_same_mix(const Analysis *analysis, size_t group);
/* The features in which it differs from group 0, as uint32_t; the most samples' worth first. */
GArray *analysis_differences(const Analysis *analysis, size_t group);
