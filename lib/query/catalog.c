#include "lib/query/catalog.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/store/images.h"

static void image_free(void *data) {
    Image *image = data;
    g_hash_table_unref(image->path_set);
    g_ptr_array_unref(image->paths);
    g_ptr_array_unref(image->stores);
    g_ptr_array_unref(image->sites);
    symbol_index_free(image->layout);
    tally_clear(&image->tally);
    g_free(image);
}

void catalog_init(Catalog *catalog) {
    catalog->images = g_ptr_array_new_with_free_func(image_free);
    catalog->by_id = g_hash_table_new(image_id_hash, image_id_equal);
}

void catalog_clear(Catalog *catalog) {
    g_hash_table_unref(catalog->by_id);
    g_ptr_array_unref(catalog->images);
}

static Image *image_new(const ImageEntry *entry) {
    Image *image = g_new0(Image, 1);
    image->id = entry->id;
    image->kind = entry->kind;
    image->paths = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    image->path_set = g_hash_table_new(g_str_hash, g_str_equal);
    image->stores = g_ptr_array_new();
    image->sites = g_ptr_array_new();
    return image;
}

Image *catalog_add(Catalog *catalog, const ImageEntry *entry, const char *store) {
    Image *image = g_hash_table_lookup(catalog->by_id, &entry->id);
    if (!image) {
        image = image_new(entry);
        image->number = catalog->images->len;
        g_ptr_array_add(catalog->images, image);
        g_hash_table_insert(catalog->by_id, &image->id, image);
    }
    if (image->stores->len == 0 || image->stores->pdata[image->stores->len - 1] != store)
        g_ptr_array_add(image->stores, (char *)store);
    for (guint i = 0; i < entry->paths->len; i++) {
        if (g_hash_table_contains(image->path_set, entry->paths->pdata[i]))
            continue;
        char *path = g_strdup(entry->paths->pdata[i]);
        g_ptr_array_add(image->paths, path);
        g_hash_table_add(image->path_set, path);
        image->path = image->path ?: path;
        image->verdict = IMAGE_UNDECIDED;
    }
    return image;
}

void catalog_forget_verdicts(Catalog *catalog) {
    for (guint i = 0; i < catalog->images->len; i++)
        ((Image *)catalog->images->pdata[i])->verdict = IMAGE_UNDECIDED;
}

/* Shows the filter every path, and gives the first that it keeps. */
static bool keeps_any_path(Filter *filter, const Image *image, const char **first) {
    bool kept = image->paths->len == 0 && filter_keeps(filter, NULL);
    for (guint i = image->paths->len; i-- > 0;)
        if (filter_keeps(filter, image->paths->pdata[i])) {
            *first = image->paths->pdata[i];
            kept = true;
        }
    return kept;
}

bool image_is_selected(Image *image, Filter *const *filters) {
    if (image->verdict == IMAGE_UNDECIDED) {
        Filter *exclude = filters[SELECT_EXCLUDE_IMAGE];
        const char *excluded_path;
        ImageIdText id = image_id_text(&image->id);
        bool kept = keeps_any_path(filters[SELECT_IMAGE], image, &image->path);
        kept &= filter_keeps(filters[SELECT_IMAGE_ID],
                             image_kind_has_index(image->kind) ? id.text : NULL);
        kept &= !exclude || !keeps_any_path(exclude, image, &excluded_path);
        image->verdict = kept ? IMAGE_SELECTED : IMAGE_REJECTED;
    }
    return image->verdict == IMAGE_SELECTED;
}

static const char *best_store(const Image *image, SymbolCoverage *best) {
    const char *store = image->stores->pdata[0];
    *best = SYMBOLS_NONE;
    for (guint i = 0; i < image->stores->len && *best != SYMBOLS_FULL; i++) {
        auto_fd int fd = folder_open(AT_FDCWD, image->stores->pdata[i]);
        SymbolCoverage coverage;
        if (fd >= 0 && store_index_coverage(fd, &image->id, &coverage) && coverage > *best) {
            *best = coverage;
            store = image->stores->pdata[i];
        }
    }
    return store;
}

SymbolCoverage image_saved_symbols(const Image *image) {
    SymbolCoverage coverage;
    best_store(image, &coverage);
    return coverage;
}

int image_open_binary(const Image *image) {
    int binary_fd = -1;
    for (guint i = 0; i < image->stores->len && binary_fd < 0; i++) {
        auto_fd int fd = folder_open(AT_FDCWD, image->stores->pdata[i]);
        binary_fd = fd < 0 ? -1 : store_binary_open(fd, &image->id);
    }
    return binary_fd;
}

ImageNames *image_open_names(const Image *image, const NameOptions *options, GError **error) {
    if (!image_kind_has_index(image->kind))
        return NULL;
    SymbolCoverage coverage;
    const char *store =
        image->stores->len > 1 ? best_store(image, &coverage) : image->stores->pdata[0];
    auto_fd int fd = folder_open(AT_FDCWD, store);
    if (fd < 0) {
        error_set_errno(error, "cannot open %s", store);
        return NULL;
    }
    ImageSource source = {.id = image->id,
                          .kind = image->kind,
                          .paths = (const char *const *)image->paths->pdata,
                          .index = store_index_load(fd, &image->id, error)};
    if (!source.index)
        return NULL;
    source.binary_fd = image_open_binary(image);
    return image_names_new(&source, options);
}
