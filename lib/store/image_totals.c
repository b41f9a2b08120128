#include "lib/store/image_totals.h"

#include "lib/store/saved.h"

static void add_images(GHashTable *totals, const Manifest *manifest, bool counts, bool is_saved) {
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        const ImageEntry *image = manifest_image(manifest, i);
        ImageTotal *total = g_hash_table_lookup(totals, &image->id);
        if (!total) {
            total = g_new(ImageTotal, 1);
            *total = (ImageTotal){.id = image->id, .kind = image->kind};
            g_hash_table_insert(totals, &total->id, total);
        }
        total->samples += counts ? image->samples : 0;
        total->is_saved |= is_saved;
    }
}

static bool add_parts(GHashTable *totals, const Store *store, bool is_saved, GError **error) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < store->parts->len; i++)
        for (Layer layer = N_LAYERS; layer-- > LAYER_ADDRESSES;) {
            if (!part_choose_layer(store->parts->pdata[i], layer) && layer != LAYER_ADDRESSES)
                continue;
            GError *problem = NULL;
            g_autoptr(Manifest) manifest = part_read_manifest(store->parts->pdata[i], &problem);
            if (manifest)
                add_images(totals, manifest, !is_saved && layer == LAYER_ADDRESSES, is_saved);
            else if (!damage_tolerate(problem, warnings, error))
                return false;
        }
    return true;
}

GHashTable *image_totals_read(const Store *store, GError **error) {
    g_autoptr(GHashTable) totals =
        g_hash_table_new_full(image_id_hash, image_id_equal, NULL, g_free);
    g_autoptr(GPtrArray) names = saved_list(store->fd, error);
    for (guint i = 0; names && i < names->len; i++) {
        g_autoptr(Store) saved = store_open_saved(store->fd, store->path, names->pdata[i], error);
        if (!saved || !add_parts(totals, saved, true, error))
            return NULL;
    }
    return names && add_parts(totals, store, false, error) ? g_steal_pointer(&totals) : NULL;
}
