/* A manifest on disk: a small summary block, then a block of tables. */
#pragma once

#include "lib/format/block.h"
#include "lib/format/manifest.h"

typedef struct {
    uint64_t first_sequence, last_sequence;
    int64_t first_start_ns, last_start_ns; /* the earliest and latest start of a slice */
    int64_t end_ns;                        /* the latest end of a slice */
    uint64_t samples, lost;
    uint64_t dropped;     /* the sum of its meters' */
    bool is_thinnest;     /* see Manifest */
    uint64_t tables_size; /* on disk */
    uint64_t body_size;   /* of all counts, stacks and further pieces on disk */
    uint64_t waits_size;  /* of the last of those pieces, if it is a part of waits; or 0 */
    bool is_of_waits;     /* this is such a part */
    /* The part has an optional section that this version skips. It can be read, but whatever is
     * written from it lacks that section, so it must not take the part's place. */
    bool has_unknown;
} PartSummary;

/* The manifest has a slice, and the sizes of its images and stacks are set. */
void manifest_encode(const Manifest *manifest, GString *out);

/* Each advances the extent past its block. Messages follow the file's name. */
bool summary_read(Extent *extent, PartSummary *summary, GError **error);
Manifest *manifest_read(Extent *extent, const PartSummary *summary, TaskDetail detail,
                        GError **error);
