/* What the profiles for optimisers share: they hold one event of one build of one file, and leave
 * out the samples that the optimiser could not place. */
#pragma once

#include "tools/analysis/annotation.h"

typedef struct {
    Annotation *annotation;
    const Subject *subject; /* always has names */
    const char *path;
    const Event *event; /* the profile's first */
    uint64_t placed;    /* samples; the writer adds to it */
} OneImage;

/* The query has ANNOTATION_KEYS. Fails, saying what to select, unless one file has all samples. */
bool one_image_open(OneImage *image, const Query *query, const Profile *profile, GError **error);
void one_image_clear(OneImage *image);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OneImage, one_image_clear)

/* A row's samples, scaled to the event's mean period. */
double one_image_weight(const OneImage *image, const Row *row);

/* Fails if no sample was placed, and gives a notice if some were not. `lack` completes "samples are
 * in code that", and ends with the remedy. */
bool one_image_check_placed(const OneImage *image, const char *lack, GError **error);

/* Whether the name can stand in a line of text as it is. It may be NULL. */
bool name_is_printable(const char *name);
