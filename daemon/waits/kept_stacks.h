/* The stacks of the waits that last from one slice into the next. The thread has not run, so its
 * stack is not taken again. It is kept as it was named, since the names of generated code and of
 * modules depend on when they were seen.
 *
 * Past half of the cap, a user who has had a share of it keeps only the innermost frame of each
 * further stack, marked as cut. */
#pragma once

#include "daemon/slice/open_slice.h"

#define KEPT_STACKS_BYTES_MAX (16 * MIB)
#define KEPT_STACKS_BYTES_PER_USER (KEPT_STACKS_BYTES_MAX / 64)

typedef struct KeptStacks KeptStacks;

KeptStacks *kept_stacks_new(HeldImages *held_images);
void kept_stacks_free(KeptStacks *self);

/* Keeps the stack of a wait of that slice, which is ready to be finished. One KeptStacks serves one
 * slice. Returns false if the stack lacks something that a second try might find. */
bool kept_stacks_add(KeptStacks *self, const OpenSlice *slice, const OpenSliceNaming *naming,
                     const SeenWait *wait);

/* Sets the state, place and caller of a wait of the next slice, which has `came_as`. */
void kept_stacks_restore(KeptStacks *self, OpenSlice *slice, SeenWait *wait);
