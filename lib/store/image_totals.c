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

static bool add_part(GHashTable *totals, Part *part, bool is_saved, GPtrArray *warnings,
                     GError **error) {
    bool counts = !is_saved && !part_summary(part)->is_of_waits;
    for (Layer layer = N_LAYERS; layer-- > LAYER_ADDRESSES;) {
        if (!part_choose_layer(part, layer) && layer != LAYER_ADDRESSES)
            continue;
        GError *problem = NULL;
        g_autoptr(Manifest) manifest = part_read_manifest_with(part, KINDS_OF_TASKS, &problem);
        if (manifest)
            add_images(totals, manifest, counts && layer == LAYER_ADDRESSES, is_saved);
        else if (!damage_tolerate(problem, warnings, error))
            return false;
    }
    return true;
}

static bool add_parts(GHashTable *totals, const Store *store, bool is_saved, GError **error) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < store->parts->len; i++) {
        Part *part = store->parts->pdata[i];
        if (!add_part(totals, part, is_saved, warnings, error))
            return false;
        GError *problem = NULL;
        g_autoptr(Part) waits = part_has_waits(part) ? part_open_waits(part, &problem) : NULL;
        if (waits ? !add_part(totals, waits, is_saved, warnings, error)
                  : problem && !damage_tolerate(problem, warnings, error))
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
