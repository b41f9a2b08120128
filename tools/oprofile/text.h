/* The text of OProfile's opreport, column for column. Names are made safe for a terminal, and
 * failures are left in the stream's error flag. */
#pragma once

#include "tools/oprofile/model.h"

typedef struct {
    const OpProfile *op;
    const OpProfile *base; /* to compare symbols with, class for class; or NULL */
    FILE *out;
    double threshold; /* for images and comparisons */
    bool has_header, has_long_names, has_addresses;
} OpPage;

void opreport_write_images(const OpPage *page);
/* With details, lines and calls if the profile has them. */
void opreport_write_symbols(const OpPage *page);

/* What the above share with opannotate's listings. */

/* The CPU and the events, each line after `prefix`. */
void op_write_setup(const OpProfile *op, const char *prefix, FILE *out);

typedef struct {
    char text[16];
} OpPercent;

/* Seven characters wide. */
OpPercent op_percent(uint64_t part, uint64_t whole);

typedef struct {
    OpRun run;
    uint64_t *sums;
    size_t n_classes;
} OpEntry;

/* OpEntry: the parts of `whole`, with their samples in that role, hottest first. */
GArray *op_entries(const OpProfile *op, OpRun whole, OpLevel level, OpRole role);
void op_entries_add(GArray *entries, const OpProfile *op, OpRun run, OpRole role);
void op_entries_sort(GArray *entries);

static inline const OpEntry *op_entry(const GArray *entries, size_t index) {
    return &g_array_index(entries, OpEntry, index);
}
