/* Gets an image's index, lines and binary from the stores and archives that have it. */
#include <fcntl.h>
#include <pwd.h>

#include "lib/base/files.h"
#include "lib/control/paths.h"
#include "lib/lines/line_set.h"
#include "lib/select/catalog.h"
#include "lib/select/index_merge.h"
#include "lib/store/images.h"

static const ImageHolder *holder_at(const Image *image, guint index) {
    return image->holders->pdata[index];
}

/* NULL for a store, and for an archive that has only the image's path. */
static const ArchiveImage *archived(const Image *image, guint index) {
    const Archive *archive = holder_at(image, index)->archive;
    return archive ? archive_find_image(archive, &image->id) : NULL;
}

/* -1 for an archive. */
static int open_store(const Image *image, guint index) {
    const ImageHolder *holder = holder_at(image, index);
    return holder->archive ? -1 : folder_open(AT_FDCWD, holder->path);
}

/* NULL if only archives have the image. */
static const char *best_store(const Image *image, SymbolCoverage *best) {
    const char *store = NULL;
    *best = SYMBOLS_NONE;
    for (guint i = 0; i < image->holders->len && *best != SYMBOLS_FULL; i++) {
        auto_fd int fd = open_store(image, i);
        SymbolCoverage coverage = SYMBOLS_NONE;
        if (fd >= 0)
            store_index_coverage(fd, &image->id, &coverage);
        if (!holder_at(image, i)->archive && (!store || coverage > *best)) {
            *best = coverage;
            store = holder_at(image, i)->path;
        }
    }
    return store;
}

/* The index of generated code grows, so there may be a later one. */
static bool is_final(const Image *image, SymbolCoverage coverage) {
    return coverage == SYMBOLS_FULL && image->kind != IMAGE_JIT;
}

/* Holders are only added, and the first with all symbols is the best. */
const char *image_final_store(const Image *image) {
    SymbolCoverage coverage;
    const char *store = image_kind_has_index(image->kind) ? best_store(image, &coverage) : NULL;
    return store && is_final(image, coverage) ? store : NULL;
}

SymbolCoverage image_saved_symbols(const Image *image) {
    SymbolCoverage best;
    best_store(image, &best);
    for (guint i = 0; i < image->holders->len && best != SYMBOLS_FULL; i++) {
        const ArchiveImage *entry = archived(image, i);
        g_autoptr(SymbolIndex) index =
            entry ? archive_load_index(holder_at(image, i)->archive, entry, false, NULL) : NULL;
        best = index ? MAX(best, index->coverage) : best;
    }
    return best;
}

int image_open_binary(const Image *image) {
    int binary_fd = -1;
    for (guint i = 0; i < image->holders->len && binary_fd < 0; i++) {
        auto_fd int fd = open_store(image, i);
        binary_fd = fd < 0 ? -1 : store_binary_open(fd, &image->id);
    }
    return binary_fd;
}

bool image_has_binary(const Image *image) {
    for (guint i = 0; i < image->holders->len; i++)
        if (archived(image, i) && archived(image, i)->binary_size)
            return true;
    auto_fd int fd = image_open_binary(image);
    return fd >= 0;
}

/* Reports the first failure, if all fail. */
static int load_archived_binary(const void *data, GError **error) {
    const Image *image = data;
    g_autoptr(GError) failure = NULL;
    for (guint i = 0; i < image->holders->len; i++) {
        const ArchiveImage *entry = archived(image, i);
        int fd = entry && entry->binary_size ? archive_load_binary(holder_at(image, i)->archive,
                                                                   entry, failure ? NULL : &failure)
                                             : -1;
        if (fd >= 0)
            return fd;
    }
    if (failure)
        g_propagate_error(error, g_steal_pointer(&failure));
    return -1;
}

static LineSet *load_archived_lines(const void *data, GError **error) {
    const Image *image = data;
    LineSet *table = NULL;
    for (guint i = 0; i < image->holders->len; i++) {
        const ArchiveImage *entry = archived(image, i);
        if (!entry || !entry->lines_size)
            continue;
        const Archive *archive = holder_at(image, i)->archive;
        table = table ?: line_set_new();
        if (archive_load_lines(archive, entry, table, *error ? NULL : error) && !*error &&
            line_set_has_disputes(table))
            error_set(error, ERROR_DAMAGED, "%s disagrees with another archive on them",
                      archive->path);
    }
    return table;
}

static bool has_namesake(const void *data, GBytes *build_id) {
    const Image *image = data;
    for (guint i = 0; i < image->holders->len; i++) {
        auto_fd int fd = open_store(image, i);
        if (fd >= 0 && store_build_id_has_other_image(fd, build_id, &image->id))
            return true;
    }
    return false;
}

static SymbolIndex *load_stored_index(const Image *image, const char *store, GError **error) {
    auto_fd int fd = folder_open(AT_FDCWD, store);
    if (fd >= 0)
        return store_index_load(fd, &image->id, error);
    error_set_errno(error, "cannot open %s", store);
    return NULL;
}

void image_warn(GPtrArray *warnings, const Image *image, const char *text) {
    if (warnings && text)
        g_ptr_array_add(warnings, g_strdup_printf("%s: %s", image->path ?: UNKNOWN_NAME, text));
}

static bool merge_archived(const Image *image, IndexMerge *merge, GPtrArray *warnings,
                           GError **error) {
    for (guint i = 0; i < image->holders->len; i++) {
        const ArchiveImage *entry = archived(image, i);
        const Archive *archive = holder_at(image, i)->archive;
        g_autoptr(GError) failure = NULL;
        g_autoptr(SymbolIndex) index =
            entry ? archive_load_index(archive, entry, true, &failure) : NULL;
        if (error_is(failure, ERROR_CHANGED)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        if (index)
            index_merge_add(merge, index,
                            (IndexOrigin){archive->path, false, entry->has_all_symbols});
        else if (failure)
            image_warn(warnings, image, failure->message);
    }
    return true;
}

static bool load_index(const Image *image, ImageSource *source, GPtrArray *warnings,
                       GError **error) {
    bool has_archives = false;
    for (guint i = 0; i < image->holders->len; i++)
        has_archives |= holder_at(image, i)->archive != NULL;
    SymbolCoverage coverage;
    const char *store = has_archives || image->holders->len > 1 ? best_store(image, &coverage)
                                                                : holder_at(image, 0)->path;
    g_autoptr(SymbolIndex) stored =
        store ? load_stored_index(image, store, has_archives ? NULL : error) : NULL;
    if (!has_archives || (stored && is_final(image, stored->coverage)))
        return (source->index = g_steal_pointer(&stored)) != NULL;

    const ArchiveImage *only = image->holders->len == 1 ? archived(image, 0) : NULL;
    if (only) {
        source->is_partial = !only->has_all_symbols;
        source->index = archive_load_index(holder_at(image, 0)->archive, only, true, error);
        return source->index != NULL;
    }

    g_autoptr(IndexMerge) merge = index_merge_new();
    if (stored)
        index_merge_add(merge, stored, (IndexOrigin){store, true, true});
    if (!merge_archived(image, merge, warnings, error))
        return false;
    MergedIndex merged = index_merge_finish(merge);
    g_autofree char *dispute = merged.dispute;
    if (!merged.index)
        return FAIL(error, ERROR_NOT_FOUND, "%s", dispute ?: "no source has a sound index of it");
    image_warn(warnings, image, dispute);
    source->index = merged.index;
    source->is_partial = !merged.has_all_symbols;
    return true;
}

static bool is_daemon_user(uid_t uid) {
    struct passwd entry, *found = NULL;
    char buffer[4096];
    return getpwnam_r(SYSTEM_USER, &entry, buffer, sizeof buffer, &found) == 0 && found &&
           found->pw_uid == uid;
}

/* Besides those who ran it: a twin's copy may be the one that was kept, and a store says whatever
 * its owner wants. */
static UserSet users_with_a_say(const Image *image) {
    UserSet users = image->users;
    if (users.n == 0)
        user_set_add(&users, image->kind == IMAGE_FILE ? USER_ANYONE : 0);
    for (guint i = 0; i < image->holders->len; i++) {
        auto_fd int fd = open_store(image, i);
        struct stat status;
        uid_t charged;
        if (fd < 0 || fstat(fd, &status) < 0)
            continue;
        if (status.st_uid != 0 && !is_daemon_user(status.st_uid))
            user_set_add(&users, status.st_uid);
        if (store_binary_charge(fd, &image->id, &charged, &(uint64_t){0}))
            user_set_add(&users, charged);
    }
    return users;
}

/* Those that are shown, then the others, and NULL. */
static GPtrArray *paths_to_search(const Image *image, size_t *n_hidden) {
    GPtrArray *paths = g_ptr_array_new();
    for (guint i = 0; i < image->paths->len; i++)
        g_ptr_array_add(paths, image->paths->pdata[i]);
    for (guint i = 0; i < image->all_paths->len; i++)
        if (!g_hash_table_lookup(image->path_set, image->all_paths->pdata[i]))
            g_ptr_array_add(paths, image->all_paths->pdata[i]);
    *n_hidden = paths->len - image->paths->len;
    g_ptr_array_add(paths, NULL);
    return paths;
}

ImageNames *image_open_names_for(const Image *image, NameUse use, const NameOptions *options,
                                 GPtrArray *warnings, GError **error) {
    ImageSource source = {.id = image->id,
                          .kind = image->kind,
                          .wants_all_symbols = use == NAMES_OF_ALL_CODE,
                          .namesakes = {image, has_namesake},
                          .archived = {image, load_archived_lines, load_archived_binary}};
    if (image->kinds_differ)
        image_warn(
            warnings, image,
            "its sources disagree on what kind of image it is, so one is forged; read them one by "
            "one with `everprof list`");
    if (!image_kind_has_index(image->kind) || !load_index(image, &source, warnings, error))
        return NULL;
    g_autoptr(GPtrArray) paths = paths_to_search(image, &source.n_hidden_paths);
    source.paths = (const char *const *)paths->pdata;
    source.users = users_with_a_say(image);
    source.binary_fd = image_open_binary(image);
    return image_names_new(&source, options);
}

ImageNames *image_open_names(const Image *image, const NameOptions *options, GError **error) {
    return image_open_names_for(image, NAMES_OF_ALL_CODE, options, NULL, error);
}
