/* Turns the stacks of one part after another into one tree of functions, of a bounded size.
 *
 * If memory is short, a part's branches with the fewest samples are replaced by RARE_CALLS. The
 * tree is pruned to fit the disk once all its samples are known. */
#pragma once

#include "lib/format/part.h"
#include "lib/retention/pruning.h"

typedef struct FunctionTree FunctionTree;

/* The tree's images are those of `folded`, which gains any that it needs. */
FunctionTree *function_tree_new(int store_fd, Manifest *folded);
void function_tree_free(FunctionTree *tree);

uint32_t function_tree_size(const FunctionTree *tree);

/* Adds at most `most_new` of the part's frames, and a RARE_CALLS under some. Damaged stacks give a
 * warning. */
bool function_tree_add(FunctionTree *tree, Part *part, const Manifest *manifest, uint32_t most_new,
                       GPtrArray *warnings, GError **error);
/* Takes counts of the part that was added last, image by image: moves each to its function's first
 * byte and to the tree's frames. */
void function_tree_count(FunctionTree *tree, uint32_t image, CountGroup *group);
/* Once they have all been counted. */
void function_tree_end_part(FunctionTree *tree);

/* No part may be added afterwards. The caller frees the result. */
Pruning *function_tree_prune(FunctionTree *tree, uint32_t most);
