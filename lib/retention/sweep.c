#include "lib/retention/sweep.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/format/layout.h"
#include "lib/store/image_quota.h"
#include "lib/store/image_totals.h"
#include "lib/store/marks.h"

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

void image_set_add_record(GHashTable *set, const JournalRecord *record) {
    const Manifest *manifest = record->manifest;
    if (record->waits)
        image_set_add_record(set, record->waits);
    for (uint32_t i = 0; i < manifest->images->len; i++)
        g_hash_table_add(set, g_memdup2(&manifest_image(manifest, i)->id, sizeof(ImageId)));
}

static bool sweep_marks(int store_fd, GHashTable *kept, int64_t stale_ns, GError **error) {
    auto_fd int fd = folder_open(store_fd, STORE_MARKS);
    g_autoptr(GPtrArray) names = fd >= 0 ? folder_list(fd, ".", NULL) : NULL;
    for (guint i = 0; names && i < names->len; i++) {
        ImageId id;
        if (mark_parse(names->pdata[i], &id) && !g_hash_table_contains(kept, &id) &&
            is_stale(fd, names->pdata[i], stale_ns) && !tree_remove(fd, names->pdata[i], error))
            return false;
    }
    return true;
}

static void add_id(void *id, G_GNUC_UNUSED void *total, void *set) {
    g_hash_table_add(set, g_memdup2(id, sizeof(ImageId)));
}

/* A damaged part may be restored from a backup, but until then we cannot tell which images it
 * needs. */
bool sweep_images(const Store *store, GHashTable *kept, int64_t stale_ns, GError **error) {
    auto_fd int fd = folder_open(store->fd, STORE_IMAGES);
    g_autoptr(GPtrArray) names = folder_list(store->fd, STORE_IMAGES, error);
    g_autoptr(GHashTable) totals = names ? image_totals_read(store, error) : NULL;
    if (!totals)
        return false;
    g_hash_table_foreach(totals, add_id, kept);
    for (guint i = 0; i < names->len; i++) {
        ImageId id;
        if (!image_id_parse(names->pdata[i], &id) || g_hash_table_contains(kept, &id))
            continue;
        g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
        if (!image_quota_lock(&quota, store->fd, false, error))
            return false;
        if (!is_stale(fd, names->pdata[i], stale_ns))
            add_id(&id, NULL, kept);
        else if (!layout_remove(fd, names->pdata[i], error))
            return false;
    }
    return sweep_marks(store->fd, kept, stale_ns, error);
}
