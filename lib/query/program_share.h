/* When an image that was asked for is also a program, finds how many of the program's samples lie
 * in that image, for the notice that the rest are in libraries and the kernel. It works from each
 * part's totals after the part is summed. Only where others ran the image too, or the part is not
 * selected whole, does it read that image's counts again. Private to lib/query. */
#pragma once

#include "lib/query/profile.h"
#include "lib/select/part_selection.h"

/* Zero is a share that has met no part. */
typedef struct {
    const char *program;  /* its path; NULL if no such image has been met */
    uint64_t own_samples; /* of that program, in that image */
    bool lacks_totals;    /* a layer of thinned history was read that lists no programs */
    GHashTable *totals;   /* private: an interned path -> uint64_t, its samples in all images */
} ProgramShare;

void program_share_add(ProgramShare *share, Profile *profile, PartSelection *selection);
void program_share_clear(ProgramShare *share);

/* The percentage of the program's samples in other images; negative if it cannot be known. */
double program_share_elsewhere(const ProgramShare *share, Profile *profile);
