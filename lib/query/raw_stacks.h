/* The stacks of one part after another, merged by image and offset before anything is named, so
 * that each distinct place is named once. Private to lib/query. */
#pragma once

#include "lib/query/named_stacks.h"
#include "lib/select/history.h"

/* An offset that is in some stack. Each image lists its own. */
typedef struct {
    uint64_t offset;
    bool is_leaf;
    bool selected; /* as a leaf; set while naming */

    /* Private. */
    uint32_t first_frame, n_frames;
} Site;

typedef struct RawStacks RawStacks;

RawStacks *raw_stacks_new(Profile *profile);
void raw_stacks_free(RawStacks *raw);

/* Selecting. A part's frames are merged only as its counts refer to them. */
bool raw_stacks_begin_part(RawStacks *raw, const HistoryPart *part, GError **error);
/* `cell` is the leaf in `image`. */
void raw_stacks_add(RawStacks *raw, Image *image, Cell cell, uint32_t caller, bool stacks_were_on);

/* Sets the entry of each of the part's images that a stack which was added passes through. */
void raw_stacks_mark_images(const RawStacks *raw, bool *images);

/* Naming. A site's frames come together, outermost first. */
void raw_stacks_name(RawStacks *raw, Site *site, const Place *place, bool inlined,
                     uint32_t start_line);

/* Grouping, once every site is named: sets the profile's stacks. */
bool raw_stacks_finish(RawStacks *raw, uint64_t disk_bytes, GError **error);
uint64_t raw_stacks_memory_bytes(const RawStacks *raw); /* roughly, once they are named */
