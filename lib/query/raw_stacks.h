/* The stacks of one part after another, merged by image and offset before anything is named, so
 * that each distinct place is named once. Private to lib/query. */
#pragma once

#include "lib/query/sites.h"
#include "lib/select/part_selection.h"

typedef struct RawStacks RawStacks;

/* Adds to `sites`, which it borrows. Frames of runtimes' functions are left out unless
 * `with_functions`. */
RawStacks *raw_stacks_new(Profile *profile, Sites *sites, bool with_functions);
void raw_stacks_free(RawStacks *raw);

/* Selecting. Reads the selection's stacks, and borrows it while its counts are added. Its frames
 * are merged only as those refer to them. */
bool raw_stacks_begin_part(RawStacks *raw, PartSelection *selection, GError **error);
/* `cell` is the leaf in `image`. */
void raw_stacks_add(RawStacks *raw, Image *image, Cell cell, uint32_t caller, bool stacks_were_on);

/* Grouping, once every site is named: sets the profile's stacks. */
bool raw_stacks_finish(RawStacks *raw, uint64_t disk_bytes, GError **error);
uint64_t raw_stacks_memory_bytes(const RawStacks *raw); /* roughly, once they are named */
