/* A profile as its functions, hottest first, each with its samples by address and with the means to
 * show its lines and instructions. Every selected sample is in exactly one routine. */
#pragma once

#include "lib/query/query.h"
#include "tools/analysis/loops.h"

/* The keys of the query to annotate. */
#define ANNOTATION_KEYS ((Keys)KEYS(KEY_IMAGE, KEY_EACH_SYMBOL, KEY_ADDRESS))

/* What could be opened of an image. */
typedef struct {
    const Image *image;
    ImageNames *names; /* or NULL */
    Code *code;        /* or NULL */
    LoopMap *loops;    /* or NULL */
    GError *no_text;   /* why its instructions cannot be shown; or NULL */
} Subject;

/* One function of one image, or all of an image that is in no function. */
typedef struct {
    const Image *image;
    Function *function; /* or NULL */
    GPtrArray *rows;    /* const Row *, by address, those with none last */
    Amount amounts[];   /* one for each event */
} Routine;

typedef struct {
    const Profile *profile;
    GPtrArray *routines; /* Routine * */

    /* Private. */
    const NameOptions *options;
    GHashTable *subjects;
} Annotation;

/* Borrows both. */
Annotation *annotation_new(const Profile *profile, const NameOptions *options);
void annotation_free(Annotation *annotation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Annotation, annotation_free)

/* Opens the image at the first call. */
const Subject *annotation_subject(Annotation *annotation, const Image *image);
/* The file is NULL unless the line is known too. */
/* Those who chose the paths of its sources. Ask after a line has been given. */
const UserSet *subject_users(const Subject *subject);
SourceLine subject_line(const Subject *subject, uint64_t address);
SourceLine subject_row_line(const Subject *subject, const Row *row);
/* The innermost loop; NULL if there is none, or none is known. */
const Loop *subject_loop(const Subject *subject, uint64_t address);

/* Hotter first: by the first event's count, then by the next. */
int amounts_compare(const Amount *a, const Amount *b, size_t n_events);
void amounts_add(Amount *sums, const Amount *amounts, size_t n_events);
