/* Turns the stacks of one part after another into one tree of functions, of a bounded size.
 *
 * Each frame moves to its function's first byte, by the image's saved index; one in no known
 * function stays where it is. The branches with the fewest samples give way to one frame,
 * RARE_CALLS, under the last caller that is kept. */
#pragma once

#include "lib/store/part.h"

#define RARE_CALLS "[rare calls]"

typedef struct FunctionTree FunctionTree;

/* The tree's images are those of `folded`, which gains any that it needs. */
FunctionTree *function_tree_new(int store_fd, Manifest *folded);
void function_tree_free(FunctionTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FunctionTree, function_tree_free)

/* Adds at most `most_new` of the part's frames, and a RARE_CALLS under some. Returns for each of
 * its frames, from 0, the tree's number, for the caller to free. Damaged stacks give a warning. */
uint32_t *function_tree_add(FunctionTree *tree, Part *part, const Manifest *manifest,
                            uint32_t most_new, GPtrArray *warnings, GError **error);
/* Moves each count to its function's first byte. */
void function_tree_round(FunctionTree *tree, const ImageEntry *image, CountGroup *group);

const StackTree *function_tree_frames(const FunctionTree *tree);
