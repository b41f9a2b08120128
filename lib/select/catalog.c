#include "lib/select/catalog.h"

#include "lib/base/hash.h"

#define PATH_OVERHEAD_BYTES 48

static void holder_free(void *data) {
    ImageHolder *holder = data;
    archive_unref(holder->archive);
    g_hash_table_unref(holder->images);
    g_free(holder->path);
    g_free(holder);
}

static void image_free(void *data) {
    Image *image = data;
    g_hash_table_unref(image->path_set);
    g_ptr_array_unref(image->paths);
    g_ptr_array_unref(image->all_paths);
    g_ptr_array_unref(image->holders);
    symbol_index_free(image->layout);
    g_free(image);
}

void catalog_init(Catalog *catalog) {
    catalog->images = g_ptr_array_new_with_free_func(image_free);
    catalog->by_id = g_hash_table_new(hash_id, image_id_equal);
    catalog->holders = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, holder_free);
}

void catalog_clear(Catalog *catalog) {
    g_hash_table_unref(catalog->holders);
    g_hash_table_unref(catalog->by_id);
    g_ptr_array_unref(catalog->images);
}

static Image *image_new(const ImageEntry *entry) {
    Image *image = g_new0(Image, 1);
    image->id = entry->id;
    image->kind = entry->kind;
    image->seen = SPAN_EMPTY;
    image->paths = g_ptr_array_new_with_free_func(g_free);
    image->all_paths = ptr_array_terminate(g_ptr_array_new_with_free_func(g_free));
    image->path_set = g_hash_table_new(hash_text, g_str_equal);
    image->holders = g_ptr_array_new();
    return image;
}

static ImageHolder *holder_of(Catalog *catalog, const char *path) {
    ImageHolder *holder = g_hash_table_lookup(catalog->holders, path);
    if (!holder) {
        holder = g_new(ImageHolder, 1);
        *holder = (ImageHolder){g_strdup(path), NULL, g_hash_table_new(NULL, NULL)};
        g_hash_table_insert(catalog->holders, holder->path, holder);
    }
    return holder;
}

/* The first is kept, so that one which is replaced meanwhile is noticed when names are read. */
void catalog_note_archive(Catalog *catalog, Archive *archive) {
    ImageHolder *holder = archive ? holder_of(catalog, archive->path) : NULL;
    if (holder && !holder->archive)
        holder->archive = archive_ref(archive);
}

Image *catalog_add(Catalog *catalog, const ImageEntry *entry, const char *store) {
    Image *image = g_hash_table_lookup(catalog->by_id, &entry->id);
    if (!image) {
        image = image_new(entry);
        image->number = catalog->images->len;
        g_ptr_array_add(catalog->images, image);
        g_hash_table_insert(catalog->by_id, &image->id, image);
    }
    image->kinds_differ |= image->kind != entry->kind;
    image->kind = MIN(image->kind, entry->kind);
    ImageHolder *holder = holder_of(catalog, store);
    if (g_hash_table_add(holder->images, image))
        g_ptr_array_add(image->holders, holder);
    for (guint i = 0; i < entry->paths->len; i++) {
        if (g_hash_table_contains(image->path_set, entry->paths->pdata[i]))
            continue;
        char *path = g_strdup(entry->paths->pdata[i]);
        catalog->path_bytes += strlen(path) + PATH_OVERHEAD_BYTES;
        g_ptr_array_add(image->all_paths, path);
        ptr_array_terminate(image->all_paths);
        g_hash_table_insert(image->path_set, path, NULL);
        image->verdict = IMAGE_UNDECIDED;
        /* Only a file can have copies; the path of anything else tells nothing of other tasks. */
        if (image->kind != IMAGE_FILE)
            image_show_path(image, path, NULL);
    }
    return image;
}

/* It is not in `by_id`, so that no image of a store can be taken for it. */
static char *language_path(Language language) {
    return g_strdup_printf("[%s]", language_name(language));
}

bool image_id_is_language(const ImageId *id) {
    for (Language language = LANGUAGE_NATIVE + 1; language < N_LANGUAGES; language++) {
        g_autofree char *path = language_path(language);
        ImageId own = image_id_derive(IMAGE_LABEL, path, strlen(path));
        if (image_id_equal(&own, id))
            return true;
    }
    return false;
}

Image *catalog_language_image(Catalog *catalog, Language language) {
    if (catalog->languages[language])
        return catalog->languages[language];
    char *path = language_path(language);
    Image *image = catalog->languages[language] = image_new(
        &(ImageEntry){.id = image_id_derive(IMAGE_LABEL, path, strlen(path)), .kind = IMAGE_LABEL});
    image->language = language;
    image->number = catalog->images->len;
    g_ptr_array_add(catalog->images, image);
    g_ptr_array_add(image->all_paths, path);
    ptr_array_terminate(image->all_paths);
    g_hash_table_insert(image->path_set, path, NULL);
    image_show_path(image, path, NULL);
    return image;
}

bool image_is_generated(const Image *image) {
    return image->kind == IMAGE_JIT ||
           (image->kind == IMAGE_LABEL && g_strcmp0(image->path, LABEL_ANONYMOUS) == 0);
}

void image_show_path(Image *image, const char *path, const Filter *asked) {
    void *key = NULL, *is_shown = NULL;
    g_hash_table_lookup_extended(image->path_set, path, &key, &is_shown);
    if (is_shown || (image->path && *path != '/'))
        return;
    if (image->path && *image->path != '/') {
        g_ptr_array_set_size(image->paths, 0);
        image->path = NULL;
    }
    if (key)
        g_hash_table_insert(image->path_set, key, key);
    char *own = g_strdup(path);
    g_ptr_array_add(image->paths, own);
    if (!image->path ||
        (asked && !filter_would_keep(asked, image->path) && filter_would_keep(asked, own)))
        image->path = own;
}

void catalog_forget_verdicts(Catalog *catalog) {
    for (guint i = 0; i < catalog->images->len; i++)
        ((Image *)catalog->images->pdata[i])->verdict = IMAGE_UNDECIDED;
}

/* Shows the filter every path, and gives the first that it keeps. */
static bool keeps_any_path(Filter *filter, const Image *image, const char **first) {
    bool kept = image->all_paths->len == 0 && filter_keeps(filter, NULL);
    for (guint i = image->all_paths->len; i-- > 0;)
        if (filter_keeps(filter, image->all_paths->pdata[i])) {
            *first = image->all_paths->pdata[i];
            kept = true;
        }
    return kept;
}

bool image_is_selected(Image *image, Filter *const *filters) {
    if (image->verdict == IMAGE_UNDECIDED) {
        Filter *exclude = filters[SELECT_EXCLUDE_IMAGE];
        const char *excluded_path;
        ImageIdText id = image_id_text(&image->id);
        bool kept = keeps_any_path(filters[SELECT_IMAGE], image, &image->asked_path);
        kept &= filter_keeps(filters[SELECT_IMAGE_ID],
                             image_kind_has_index(image->kind) ? id.text : NULL);
        kept &= !exclude || !keeps_any_path(exclude, image, &excluded_path);
        image->verdict = kept ? IMAGE_SELECTED : IMAGE_REJECTED;
    }
    return image->verdict == IMAGE_SELECTED;
}
