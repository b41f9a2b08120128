#include "lib/store/check.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/exact/exact_counts.h"
#include "lib/format/layout.h"
#include "lib/lines/line_set.h"
#include "lib/store/digest.h"
#include "lib/store/images.h"
#include "lib/store/marks.h"
#include "lib/store/saved.h"
#include "lib/symbols/elf_image.h"

typedef struct {
    CheckResult *result;
    GHashTable *wanted; /* ImageId -> a path, for the images that should have an index */
} Checker;

void check_result_clear(CheckResult *result) {
    g_clear_pointer(&result->damage, g_ptr_array_unref);
    g_clear_pointer(&result->missing, g_ptr_array_unref);
    g_clear_pointer(&result->unnamed, g_ptr_array_unref);
}

static void sum_group(CountGroup *group, void *data) {
    for (size_t i = 0; i < group->n_counts; i++)
        *(uint64_t *)data += group->counts[i].samples;
}

static bool check_counts(Checker *checker, const Store *store, Part *part, const Manifest *manifest,
                         uint32_t index, GError **error) {
    const ImageEntry *image = manifest_image(manifest, index);
    if (image_kind_has_index(image->kind))
        g_hash_table_insert(checker->wanted, g_memdup2(&image->id, sizeof image->id),
                            g_strdup(image->paths->len ? image->paths->pdata[0] : "an image"));
    uint64_t samples = 0;
    GError *problem = NULL;
    if (!part_read_counts(part, manifest, index, sum_group, &samples, &problem))
        return damage_tolerate(problem, checker->result->damage, error);
    if (samples != image->samples)
        g_ptr_array_add(checker->result->damage,
                        g_strdup_printf("%s: the counts of image %s in %s do not add up",
                                        store->path, image_id_text(&image->id).text,
                                        part_epoch_name(part) ?: "the journal"));
    return true;
}

/* As when two stores had an epoch of one name, and one was copied over the other. */
static void check_no_strays(Checker *checker, const Store *store, const Part *part,
                            const Manifest *manifest) {
    const char *epoch = store->archive ? NULL : part_epoch_name(part);
    g_autoptr(GPtrArray) names = epoch ? folder_list(store->epochs_fd, epoch, NULL) : NULL;
    g_autoptr(GHashTable) ids = g_hash_table_new(hash_id, image_id_equal);
    for (uint32_t i = 0; names && i < manifest->images->len; i++)
        g_hash_table_add(ids, &manifest_image(manifest, i)->id);
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *stem = g_strndup(name, strcspn(name, "."));
        ImageId id;
        if (g_str_has_suffix(name, EPOCH_SAMPLES_SUFFIX) && image_id_parse(stem, &id) &&
            !g_hash_table_contains(ids, &id))
            g_ptr_array_add(
                checker->result->damage,
                g_strdup_printf("%s: %s in %s belongs to another epoch, and is not read",
                                store->path, name, epoch));
    }
}

static void check_exact_counts(Checker *checker, const Store *store, const Manifest *manifest) {
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(ExactCount));
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        g_autoptr(GError) problem = NULL;
        const Slice *slice = manifest_slice(manifest, i);
        if (exact_counts_get(slice, g_array_set_size(counts, 0), &problem))
            continue;
        g_ptr_array_add(checker->result->damage,
                        g_strdup_printf("%s: slice %" G_GUINT64_FORMAT " %s", store->path,
                                        slice->sequence, problem->message));
        return;
    }
}

static bool check_layer(Checker *checker, const Store *store, Part *part, GError **error) {
    GError *problem = NULL;
    g_autoptr(Manifest) manifest = part_read_manifest(part, &problem);
    for (uint32_t i = 0; manifest && i < manifest->images->len; i++)
        if (!check_counts(checker, store, part, manifest, i, error))
            return false;
    if (manifest)
        check_exact_counts(checker, store, manifest);
    if (manifest && part_is_folder(part))
        check_no_strays(checker, store, part, manifest);
    g_autoptr(StackTree) stacks = manifest ? part_read_stacks(part, manifest, &problem) : NULL;
    return stacks || damage_tolerate(problem, checker->result->damage, error);
}

static bool check_part(Checker *checker, const Store *store, Part *part, GError **error) {
    for (Layer layer = 0; layer < N_LAYERS; layer++)
        if ((part_choose_layer(part, layer) || layer == LAYER_ADDRESSES) &&
            !check_layer(checker, store, part, error))
            return false;
    return true;
}

static bool check_waits(Checker *checker, const Store *store, const Part *part, GError **error) {
    if (!part_has_waits(part))
        return true;
    GError *problem = NULL;
    g_autoptr(Part) waits = part_open_waits(part, &problem);
    return waits ? check_part(checker, store, waits, error)
                 : damage_tolerate(problem, checker->result->damage, error);
}

static bool check_digest(Checker *checker, const Store *store, const Part *part, GError **error) {
    GError *problem = NULL;
    g_autoptr(Part) digest = digest_open(store, part, &problem);
    return digest ? check_part(checker, store, digest, error)
                  : !problem || damage_tolerate(problem, checker->result->damage, error);
}

static bool check_parts(Checker *checker, const Store *store, GError **error) {
    for (guint i = 0; i < store->warnings->len; i++)
        g_ptr_array_add(checker->result->damage, g_strdup(store->warnings->pdata[i]));
    for (guint i = 0; i < store->overlaps->len; i++)
        g_ptr_array_add(checker->result->damage, g_strdup(store->overlaps->pdata[i]));
    for (guint i = 0; i < store->parts->len; i++)
        if (!check_part(checker, store, store->parts->pdata[i], error) ||
            !check_waits(checker, store, store->parts->pdata[i], error) ||
            !check_digest(checker, store, store->parts->pdata[i], error))
            return false;
    for (guint i = 0; i < store->wait_parts->len; i++)
        if (!check_part(checker, store, store->wait_parts->pdata[i], error))
            return false;
    return true;
}

static bool check_saved(Checker *checker, const Store *store, GError **error) {
    g_autoptr(GPtrArray) names = saved_list(store->fd, error);
    for (guint i = 0; names && i < names->len; i++) {
        GError *problem = NULL;
        SavedRange range;
        g_autoptr(Store) saved =
            saved_open(store->fd, store->path, names->pdata[i], &range, &problem);
        if (saved ? !check_parts(checker, saved, error)
                  : !damage_tolerate(problem, checker->result->damage, error))
            return false;
    }
    return names != NULL;
}

static bool binary_is_sound(int store_fd, const ImageId *id) {
    auto_fd int fd = store_binary_open(store_fd, id);
    g_autoptr(ElfImage) image = fd >= 0 ? elf_image_open(fd, NULL) : NULL;
    bool has_id;
    return fd < 0 || (image && elf_image_has_id(image, id, &has_id, NULL) && has_id);
}

static bool check_unchanged(const Store *store, GError **error) {
    for (guint i = 0; i < store->parts->len; i++) {
        const char *name = part_epoch_name(store->parts->pdata[i]);
        if (name && faccessat(store->epochs_fd, name, F_OK, AT_EACCESS) < 0)
            return FAIL(error, ERROR_CHANGED, "%s keeps changing; try again", store->path);
    }
    return true;
}

/* An index may have come since its folder was read, or gone with the last epoch that needed it. */
static bool check_missing(Checker *checker, const Store *store, GError **error) {
    CheckResult *result = checker->result;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, checker->wanted);
    for (void *id, *path; g_hash_table_iter_next(&iterator, &id, &path);) {
        if (mark_exists(store->fd, id, MARK_DROPPED))
            g_ptr_array_add(result->unnamed,
                            g_strdup_printf("%s has no names: they did not fit in %s", (char *)path,
                                            store->path));
        else if (!store_index_coverage(store->fd, id, &(SymbolCoverage){0}))
            g_ptr_array_add(result->missing,
                            g_strdup_printf("%s has no names: %s/" STORE_IMAGES
                                            "/%s/index is missing",
                                            (char *)path, store->path, image_id_text(id).text));
    }
    g_ptr_array_sort(result->missing, text_compare_at);
    return result->missing->len == 0 || check_unchanged(store, error);
}

static bool check_images(Checker *checker, const Store *store, GError **error) {
    CheckResult *result = checker->result;
    g_autoptr(GPtrArray) names = folder_list(store->fd, STORE_IMAGES, error);
    for (guint i = 0; names && i < names->len; i++) {
        ImageId id;
        if (!image_id_parse(names->pdata[i], &id))
            continue;
        g_autoptr(GError) problem = NULL;
        g_autoptr(SymbolIndex) index = store_index_load(store->fd, &id, &problem);
        if (error_is(problem, ERROR_NOT_FOUND))
            continue;
        if (error_is(problem, ERROR_UNSUPPORTED))
            return FAIL(error, ERROR_UNSUPPORTED, "%s/%s", store->path, problem->message);
        result->images++;
        g_hash_table_remove(checker->wanted, &id);
        if (!index)
            g_ptr_array_add(result->damage, g_strconcat(store->path, "/", problem->message, NULL));
        if (!binary_is_sound(store->fd, &id))
            g_ptr_array_add(result->damage,
                            g_strdup_printf("%s/" STORE_IMAGES "/%s/" IMAGE_BINARY_FILE
                                            " is not the binary that was kept",
                                            store->path, image_id_text(&id).text));
    }
    return names && check_missing(checker, store, error);
}

static bool check_archived_image(const Archive *archive, const ArchiveImage *image,
                                 GError **error) {
    g_autoptr(SymbolIndex) index = archive_load_index(archive, image, true, error);
    g_autoptr(LineSet) lines = line_set_new();
    if (!index || !archive_load_lines(archive, image, lines, error))
        return false;
    auto_fd int fd = image->binary_size ? archive_load_binary(archive, image, error) : -1;
    return !image->binary_size || fd >= 0;
}

static bool check_archived_images(Checker *checker, const Archive *archive, GError **error) {
    CheckResult *result = checker->result;
    result->images = archive->images->len;
    for (guint i = 0; i < archive->images->len; i++) {
        const ArchiveImage *image = &g_array_index(archive->images, ArchiveImage, i);
        GError *problem = NULL;
        g_hash_table_remove(checker->wanted, &image->id);
        if (!check_archived_image(archive, image, &problem) &&
            !damage_tolerate(problem, result->damage, error))
            return false;
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, checker->wanted);
    for (void *path; g_hash_table_iter_next(&iterator, NULL, &path);)
        g_ptr_array_add(result->unnamed,
                        g_strdup_printf("%s has no names in %s", (char *)path, archive->path));
    return true;
}

static bool check_once(const char *path, CheckResult *result, GError **error) {
    check_result_clear(result);
    *result = (CheckResult){.damage = g_ptr_array_new_with_free_func(g_free),
                            .missing = g_ptr_array_new_with_free_func(g_free),
                            .unnamed = g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(Store) store = store_open_any(path, error);
    if (!store)
        return false;
    for (guint i = 0; i < store->parts->len; i++) {
        result->parts += part_epoch_name(store->parts->pdata[i]) != NULL;
        result->samples += part_summary(store->parts->pdata[i])->samples;
    }
    g_autoptr(GHashTable) wanted = g_hash_table_new_full(hash_id, image_id_equal, g_free, g_free);
    Checker checker = {result, wanted};
    if (store->archive)
        return check_parts(&checker, store, error) &&
               check_archived_images(&checker, store->archive, error);
    return check_parts(&checker, store, error) && check_saved(&checker, store, error) &&
           check_images(&checker, store, error);
}

bool store_check(const char *path, CheckResult *result, GError **error) {
    for (Retry retry = {0}; !check_once(path, result, &retry.failure);)
        if (!retry_if_changed(&retry, error))
            return false;
    g_ptr_array_sort(result->unnamed, text_compare_at);
    return true;
}
