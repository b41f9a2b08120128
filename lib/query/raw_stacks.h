/* The stacks of one part after another, merged by image and offset before anything is named, so
 * that each distinct place is named once. Private to lib/query. */
#pragma once

#include "lib/query/sites.h"
#include "lib/select/history.h"

typedef struct RawStacks RawStacks;

/* Adds to `sites`, which it borrows. */
RawStacks *raw_stacks_new(Profile *profile, Sites *sites);
void raw_stacks_free(RawStacks *raw);

/* Selecting. A part's frames are merged only as its counts refer to them. */
bool raw_stacks_begin_part(RawStacks *raw, const HistoryPart *part, GError **error);
/* `cell` is the leaf in `image`. */
void raw_stacks_add(RawStacks *raw, Image *image, Cell cell, uint32_t caller, bool stacks_were_on);

/* Sets the entry of each of the part's images that a stack which was added passes through. */
void raw_stacks_mark_images(const RawStacks *raw, bool *images);

/* Grouping, once every site is named: sets the profile's stacks. */
bool raw_stacks_finish(RawStacks *raw, uint64_t disk_bytes, GError **error);
uint64_t raw_stacks_memory_bytes(const RawStacks *raw); /* roughly, once they are named */
