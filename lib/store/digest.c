#include "lib/store/digest.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/format/layout.h"

char *digest_path(const Part *epoch) {
    return g_build_filename(part_epoch_name(epoch), "digest" THINNED_SUFFIX, NULL);
}

static bool have_same_samples(const PartSummary *a, const PartSummary *b) {
    return a->first_sequence == b->first_sequence && a->last_sequence == b->last_sequence &&
           a->first_start_ns == b->first_start_ns && a->samples == b->samples && a->lost == b->lost;
}

Part *digest_open(const Store *store, const Part *epoch, GError **error) {
    g_autofree char *name = part_is_folder(epoch) ? digest_path(epoch) : NULL;
    if (!name || faccessat(store->epochs_fd, name, F_OK, 0) < 0)
        return NULL;
    g_autofree char *path = g_build_filename(store->path, STORE_EPOCHS, name, NULL);
    g_autoptr(Part) digest = part_open_epoch(store->epochs_fd, name, path, error);
    if (!digest || have_same_samples(part_summary(digest), part_summary(epoch)))
        return g_steal_pointer(&digest);
    error_set(error, ERROR_DAMAGED, "%s belongs to another epoch, and is not read", path);
    return NULL;
}

bool digest_layer_is_sound(Part *digest) {
    g_autoptr(Manifest) manifest = part_read_manifest_with(digest, KINDS_OF_TASKS, NULL);
    part_hold(digest);
    g_autoptr(StackTree) stacks = manifest ? part_read_stacks(digest, manifest, NULL) : NULL;
    bool is_sound = stacks != NULL;
    for (uint32_t i = 0; is_sound && i < manifest->images->len; i++)
        is_sound = part_read_batches(digest, manifest, i, counts_ignore, NULL, NULL);
    part_release(digest);
    return is_sound;
}

bool digest_is_sound(Part *digest) {
    for (Layer layer = 0; layer < N_LAYERS; layer++)
        if (part_choose_layer(digest, layer) && !digest_layer_is_sound(digest))
            return false;
    return true;
}
