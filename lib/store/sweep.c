#include "lib/store/sweep.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/store/layout.h"
#include "lib/store/room.h"
#include "lib/store/saved.h"

static bool is_stale(int folder_fd, const char *name, int64_t stale_ns) {
    struct stat status;
    return fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_mtim.tv_sec < stale_ns / (int64_t)NS_PER_SECOND;
}

static bool remove_unfinished(int store_fd, const char *folder, int64_t stale_ns, GError **error) {
    auto_fd int fd = folder_open(store_fd, folder);
    g_autoptr(GPtrArray) names = fd >= 0 ? folder_list(fd, ".", NULL) : NULL;
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        if (g_str_has_prefix(name, TEMPORARY_PREFIX) && is_stale(fd, name, stale_ns) &&
            !tree_remove(fd, name, error))
            return false;
    }
    return true;
}

bool sweep_leftovers(const Store *store, int64_t stale_ns, GError **error) {
    /* What replaces them must be durable first. */
    if (store->replaced->len > 0 && fsync(store->epochs_fd) < 0)
        return FAIL_ERRNO(error, "cannot sync the epochs");
    for (guint i = 0; i < store->replaced->len; i++)
        if (!layout_remove(store->epochs_fd, part_epoch_name(store->replaced->pdata[i]), error))
            return false;
    return remove_unfinished(store->fd, ".", stale_ns, error) &&
           remove_unfinished(store->fd, STORE_EPOCHS, INT64_MAX, error) &&
           remove_unfinished(store->fd, STORE_SAVED, INT64_MAX, error) &&
           remove_unfinished(store->fd, STORE_IMAGES, stale_ns, error);
}

GHashTable *image_set_new(void) {
    return g_hash_table_new_full(image_id_hash, image_id_equal, g_free, NULL);
}

void image_set_add_manifest(GHashTable *set, const Manifest *manifest) {
    for (uint32_t i = 0; i < manifest->images->len; i++)
        g_hash_table_add(set, g_memdup2(&manifest_image(manifest, i)->id, sizeof(ImageId)));
}

/* Damage may yet be mended from a backup, but until then nobody can read what it refers to. */
static bool mark_parts(const Store *store, GHashTable *kept, GError **error) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < store->parts->len; i++)
        for (Layer layer = LAYER_ADDRESSES; layer < N_LAYERS; layer++) {
            if (!part_choose_layer(store->parts->pdata[i], layer) && layer != LAYER_ADDRESSES)
                continue;
            GError *problem = NULL;
            g_autoptr(Manifest) manifest = part_read_manifest(store->parts->pdata[i], &problem);
            if (manifest)
                image_set_add_manifest(kept, manifest);
            else if (!damage_tolerate(problem, warnings, error))
                return false;
        }
    return true;
}

static bool mark_all(const Store *store, GHashTable *kept, GError **error) {
    g_autoptr(GPtrArray) names = saved_list(store->fd, error);
    for (guint i = 0; names && i < names->len; i++) {
        g_autoptr(Store) saved = store_open_saved(store->fd, store->path, names->pdata[i], error);
        if (!saved || !mark_parts(saved, kept, error))
            return false;
    }
    return names && mark_parts(store, kept, error);
}

bool sweep_images(const Store *store, GHashTable *kept, int64_t stale_ns, GError **error) {
    auto_fd int fd = folder_open(store->fd, STORE_IMAGES);
    g_autoptr(GPtrArray) names = folder_list(store->fd, STORE_IMAGES, error);
    if (!names || !mark_all(store, kept, error))
        return false;
    for (guint i = 0; i < names->len; i++) {
        ImageId id;
        if (!image_id_parse(names->pdata[i], &id) || g_hash_table_contains(kept, &id))
            continue;
        g_auto(Room) room = ROOM_INIT;
        if (!room_lock(&room, store->fd, false, error) ||
            (is_stale(fd, names->pdata[i], stale_ns) && !layout_remove(fd, names->pdata[i], error)))
            return false;
    }
    return true;
}
