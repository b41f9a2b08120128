/* The first stage of thinning: reads the inputs into memory. Their totals are summed exactly. Of
 * their samples it takes all if they are at most THIN_MAX_COUNTS counts, and otherwise draws about
 * that many. Private to lib/retention. */
#pragma once

#include "lib/retention/strata.h"
#include "lib/retention/thin.h"

typedef struct {
    Manifest *manifest; /* the buckets, the tasks of the rows, and all images */
    Manifest *owners;   /* the owners as its tasks, and the same images */
    StackTree *stacks;
    Strata *strata;
    GArray *rows;      /* CountRow, by image, offset and caller. A lasting wait is in no stratum. */
    double minutes;    /* the length of all buckets */
    double per_minute; /* what the rows were allotted; infinite if they are all */
} Candidates;

/* The parts are all of CPU samples or all of waits. If none can be read, there is no bucket. Fails
 * with ERROR_OVER_QUOTA if several parts need more memory than fewer would. */
bool candidates_read(Candidates *candidates, Part *const *parts, guint n_parts,
                     const ThinOptions *options, GPtrArray *warnings, GError **error);
void candidates_clear(Candidates *candidates);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Candidates, candidates_clear)
