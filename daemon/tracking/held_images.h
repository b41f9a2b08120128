/* The images that some mapped code has been identified as. Retention must not remove these from the
 * store, since more samples may come for them. The main thread changes the set, never for a single
 * sample, and the store's thread reads it. */
#pragma once

#include "lib/base/image.h"

typedef struct HeldImages HeldImages;

HeldImages *held_images_new(void);
void held_images_free(HeldImages *self); /* after all mapped code */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HeldImages, held_images_free)

/* `change` is 1 for a new user of the image, and -1 for one that has ended. */
void held_images_count(HeldImages *self, const ImageId *id, int change);
/* Adds a copy of each id to a set. */
void held_images_list(HeldImages *self, GHashTable *ids);
