#include "daemon/tracking/held_images.h"

struct HeldImages {
    GMutex lock;
    GHashTable *users; /* from an id to their number */
};

HeldImages *held_images_new(void) {
    HeldImages *self = g_new(HeldImages, 1);
    g_mutex_init(&self->lock);
    self->users = g_hash_table_new_full(image_id_hash, image_id_equal, g_free, NULL);
    return self;
}

void held_images_free(HeldImages *self) {
    g_hash_table_unref(self->users);
    g_mutex_clear(&self->lock);
    g_free(self);
}

void held_images_count(HeldImages *self, const ImageId *id, int change) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
    int n = GPOINTER_TO_INT(g_hash_table_lookup(self->users, id)) + change;
    if (n > 0)
        g_hash_table_insert(self->users, g_memdup2(id, sizeof *id), GINT_TO_POINTER(n));
    else
        g_hash_table_remove(self->users, id);
}

void held_images_list(HeldImages *self, GHashTable *ids) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, self->users);
    for (void *id; g_hash_table_iter_next(&iterator, &id, NULL);)
        g_hash_table_add(ids, g_memdup2(id, sizeof(ImageId)));
}
