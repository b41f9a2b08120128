/* Makes a tree of functions and its counts smaller, by giving up callers that have few samples. A
 * count keeps its own function and its outer callers, with one frame, RARE_CALLS, for those
 * between.
 *
 * One number of samples divides common from rare. Frames with fewer are dropped. Counts of one
 * function with fewer are merged, nearest relatives first, until they have that many. */
#pragma once

#include "lib/format/counts.h"
#include "lib/format/stack_tree.h"

#define RARE_CALLS "[rare calls]"
#define NO_IMAGE UINT32_MAX

/* `*image` is NO_IMAGE until the label has been added to the manifest. */
Frame rare_frame(Manifest *manifest, uint32_t *image, uint32_t caller);

/* How many frames have how many samples, in steps of an eighth or less. */
typedef struct {
    uint32_t n_frames[64 * 8];
} Ranking;

void ranking_add(Ranking *ranking, uint64_t samples);
/* The fewest samples, at least 1, with which at most `most` frames are kept. */
uint64_t ranking_least(const Ranking *ranking, uint32_t most);

typedef struct Pruning Pruning;

/* Keeps at most `most` of the tree's frames, besides RARE_CALLS. `samples` are those in and under
 * each frame, from frame 0. */
Pruning *pruning_new(Manifest *manifest, const StackTree *tree, const uint64_t *samples,
                     uint32_t most);
void pruning_free(Pruning *pruning);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pruning, pruning_free)

uint32_t pruning_count_originals(const Pruning *pruning); /* `n` */
/* Moves counts from the original frames to the kept ones. */
void pruning_renumber(const Pruning *pruning, CountGroup *group);
/* Merges the rare ones among such counts, which are sorted by offset and then by caller. */
void pruning_gather(Pruning *pruning, CountGroup *group);
/* Gathering adds to them. */
const StackTree *pruning_frames(const Pruning *pruning);
