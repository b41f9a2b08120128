#include "lib/query/rounding.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/store/images.h"

#define SYMBOLS_FOR_A_CELL 2 /* loading so many costs about as much as a cell does */

Rounding rounding_make(bool is_allowed) {
    return (Rounding){
        .is_allowed = is_allowed,
        .images = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)function_sums_free)};
}

void rounding_clear(Rounding *rounding) {
    archive_unref(rounding->archive);
    g_hash_table_unref(rounding->images);
}

void rounding_begin_part(Rounding *rounding, Archive *archive) {
    if (archive == rounding->archive)
        return;
    g_hash_table_remove_all(rounding->images);
    archive_unref(rounding->archive);
    rounding->archive = archive ? archive_ref(archive) : NULL;
}

/* Damage is left for naming to report. */
static FunctionSums *sums_by(const SymbolIndex *index, Image *image) {
    return index && index->coverage == SYMBOLS_FULL ? function_sums_new(index, &image->offset_sums)
                                                    : NULL;
}

G_LOCK_DEFINE_STATIC(images);

static bool recall_archived(Rounding *rounding, Image *image, FunctionSums **sums) {
    G_LOCK(images);
    bool is_known = g_hash_table_lookup_extended(rounding->images, image, NULL, (void **)sums);
    G_UNLOCK(images);
    return is_known;
}

static FunctionSums *find_archived(Rounding *rounding, Image *image) {
    FunctionSums *sums = NULL;
    if (recall_archived(rounding, image, &sums))
        return sums;
    const ArchiveImage *entry = archive_find_image(rounding->archive, &image->id);
    g_autoptr(SymbolIndex) index =
        entry ? archive_load_index(rounding->archive, entry, true, NULL) : NULL;
    sums = sums_by(index, image);
    G_LOCK(images);
    g_hash_table_insert(rounding->images, image, sums);
    G_UNLOCK(images);
    return sums;
}

/* Waiting for the tally to grow also keeps the sums' memory in proportion to its own. */
static FunctionSums *find_stored(Image *image) {
    size_t n_cells = image->offset_sums.n_cells;
    if (n_cells < MAX(image->cells_before_sums, ROUNDING_LEAST_CELLS))
        return image->sums;
    image->cells_before_sums = SIZE_MAX;
    const char *store = image_final_store(image);
    auto_fd int fd = store ? folder_open(AT_FDCWD, store) : -1;
    if (fd < 0)
        return NULL;
    size_t least_cells = store_index_count_symbols(fd, &image->id) / SYMBOLS_FOR_A_CELL;
    if (n_cells < least_cells) {
        image->cells_before_sums = least_cells;
        return NULL;
    }
    g_autoptr(SymbolIndex) index = store_index_load(fd, &image->id, NULL);
    return image->sums = sums_by(index, image);
}

FunctionSums *rounding_find(Rounding *rounding, Image *image) {
    if (!rounding->is_allowed)
        return NULL;
    return rounding->archive ? find_archived(rounding, image) : find_stored(image);
}

void rounding_end_part(Rounding *rounding, Image *image) {
    FunctionSums *sums = NULL;
    if (rounding->archive && recall_archived(rounding, image, &sums) && sums)
        function_sums_flush(sums);
}

void rounding_finish(Image *image) {
    if (image->sums)
        function_sums_flush(image->sums);
    g_clear_pointer(&image->sums, function_sums_free);
}
