/* A profile as a matrix: a row for each process, thread or host, and a column for each event and
 * function. Functions are paired across builds as `diff` pairs them. */
#pragma once

#include "lib/query/profile.h"
#include "tools/statistics/counts.h"

#define MOST_MEMBERS 50000
#define MOST_EVENTS_CLUSTERED 64
/* The others of each event are summed in one more column. */
#define MOST_FEATURES 256

typedef struct {
    Origin origin;
    uint64_t samples, kept;
} Member;

typedef struct {
    char *name; /* distinct, and only as long as it takes to be */
    const char *event;
    char *image, *symbol; /* NULL if unknown, and both for the sum of the others */
} Feature;

typedef struct {
    Key by; /* KEY_PROCESS, KEY_THREAD or KEY_HOST */
    uint64_t least_samples;
    bool spans_hosts;
    GArray *members;    /* Member, one for each row, by job and rank and then by key */
    GArray *set_aside;  /* Member, those with too few kept samples */
    uint64_t ownerless; /* samples that have no process or thread, as after folding */
    GArray *features;   /* Feature */
    double *periods;    /* for each event, the events that a sample of the matrix stands for */
    Counts *counts;
} Matrix;

/* What the query must group by. */
Keys matrix_keys(Key by);
/* Lends from the profile. Fails past the caps on members and events. */
Matrix *matrix_new(const Profile *profile, Key by, uint64_t least_samples, GError **error);
void matrix_free(Matrix *matrix);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Matrix, matrix_free)

static inline const Member *matrix_member(const Matrix *matrix, size_t row) {
    return &g_array_index(matrix->members, Member, row);
}

static inline const Feature *matrix_feature(const Matrix *matrix, size_t column) {
    return &g_array_index(matrix->features, Feature, column);
}
