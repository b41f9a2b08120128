/* The lines of an annotated listing: a pair of columns for each event, and then text. Any bytes may
 * go in; what comes out is safe for a terminal. Failures are left in the stream's error flag. */
#pragma once

#include <stdio.h>

#include "tools/analysis/annotation.h"
#include "tools/analysis/sources.h"

#define LISTING_WHOLE UINT32_MAX

typedef struct {
    const Profile *profile;
    Sources *sources;
    uint32_t context; /* lines or instructions around each that has samples; or LISTING_WHOLE */
    FILE *out;
    bool has_colour;
    GHashTable *warned; /* a set of char *, which it owns */
} Listing;

/* A function's or a file's name with its share, and the headings of the columns. */
void listing_title(const Listing *listing, const char *title, const Amount *amounts);
/* NULL `amounts` leave the columns blank. */
void listing_line(const Listing *listing, const Amount *amounts, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* What is said about the code, rather than code. */
void listing_remark(const Listing *listing, const Amount *amounts, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* With spaces for tabs, and cut if it is very long. */
char *listing_expand(const char *text);

/* Says each thing once, on stderr. */
void listing_warn(const Listing *listing, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Warns if the file is missing, or cannot be shown to be the text that the subject was compiled
 * from. `line` is one that subject_line() gave. */
const SourceFile *listing_source(const Listing *listing, const Subject *subject, SourceLine line);

/* Lists the loops that have samples among the rows: all, or those whose lines are in `file`.
 * Returns them as const Loop *, each before those within it. */
GPtrArray *listing_write_loops(const Listing *listing, const Subject *subject,
                               const GPtrArray *rows, const char *file);
/* A bar for each level of loops, padded to the deepest. */
char *listing_bars(uint32_t depth, uint32_t deepest);

/* A function's lines, file by file. */
void listing_write_source(const Listing *listing, const Subject *subject, const Routine *routine);
/* The same for all the rows of an image, with a title for each file. */
void listing_write_files(const Listing *listing, const Subject *subject, const GPtrArray *rows);
/* Rows that have their own lines, all of one file. With a NULL `file`, the lines have no text. */
void listing_write_lines(const Listing *listing, const SourceFile *file, const GPtrArray *rows);
/* Where there are no instructions to show, the sampled addresses. */
void listing_write_instructions(const Listing *listing, const Subject *subject,
                                const Routine *routine, bool with_source);
