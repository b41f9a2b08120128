/* Copies single stacks from one tree to another, each frame at most once. Private to lib/retention.
 */
#pragma once

#include "lib/format/stack_tree.h"

typedef struct StackCopy StackCopy;

/* Gives an image of the first tree its index for the second. */
typedef uint32_t ImageRenumbering(uint32_t image, void *data);

StackCopy *stack_copy_new(const StackTree *from, StackTree *to, ImageRenumbering *renumber,
                          void *data);
void stack_copy_free(StackCopy *copy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackCopy, stack_copy_free)

/* Copies the frame and its callers, and returns its new number. Frame 0 stays 0. */
uint32_t stack_copy_add(StackCopy *copy, uint32_t frame);
