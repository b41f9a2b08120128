/* The listings of OProfile's opannotate: counts, a colon, and then a line or an instruction. What
 * cannot be shown is a warning on stderr, and a failure if that is all of it. */
#pragma once

#include "tools/analysis/sources.h"
#include "tools/oprofile/model.h"

typedef struct {
    const OpProfile *op; /* with KEY_ADDRESS, and its applications merged */
    Sources *sources;
    const char *command_line;
} OpListing;

/* Needs KEY_LINE. With a `folder`, each file goes to its own path below that, and none to `out`. */
bool opannotate_write_sources(const OpListing *listing, const char *folder, FILE *out,
                              GError **error);
/* With KEY_LINE, source lines stand between the instructions. */
bool opannotate_write_assembly(const OpListing *listing, FILE *out, GError **error);
