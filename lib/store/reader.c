/* Rotation publishes an epoch and only then removes the journal. So the journal is opened first:
 * a slice that is not in it is in an epoch listed afterwards, and one in both is taken from the
 * epoch. Folding likewise publishes before it removes. */
#include "lib/store/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/format/layout.h"
#include "lib/store/journal.h"
#include "lib/store/seal.h"
#include "lib/store/slice_ranges.h"

#define ATTEMPTS 100

static GPtrArray *list_published(const Store *store, const char *folder, GError **error) {
    GPtrArray *names = folder_list(store->fd, folder, error);
    if (!names)
        g_prefix_error(error, "%s: ", store->path);
    for (guint i = names ? names->len : 0; i > 0; i--)
        if (!g_ascii_isdigit(*(char *)names->pdata[i - 1]))
            g_ptr_array_remove_index(names, i - 1);
    return names;
}

static bool read_journal(Store *store, GError **error) {
    g_autoptr(GPtrArray) names = list_published(store, STORE_JOURNAL, error);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *name = g_build_filename(STORE_JOURNAL, names->pdata[i], NULL);
        g_autofree char *path = g_build_filename(store->path, name, NULL);
        int fd = file_open_regular(store->fd, name);
        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0)
            return FAIL_ERRNO(error, "cannot open %s", path);
        g_array_append_val(store->journal_fds, fd);
        if (!journal_scan(fd, path, store->parts, store->warnings, error))
            return false;
    }
    return names != NULL;
}

static bool read_epochs(Store *store, const char *folder, GError **error) {
    /* A listing may miss a name that is added meanwhile, and yet have a later one. */
    g_autoptr(GPtrArray) names = list_published(store, folder, error);
    g_autoptr(GPtrArray) again = names ? list_published(store, folder, error) : NULL;
    if (!again)
        return false;
    if (!text_lists_equal(names, again))
        return FAIL(error, ERROR_CHANGED, "%s keeps changing; try again", store->path);

    for (guint i = 0; i < names->len; i++) {
        g_autofree char *path = g_build_filename(store->path, folder, names->pdata[i], NULL);
        g_autoptr(GError) problem = NULL;
        Part *part = part_open_epoch(store->epochs_fd, names->pdata[i], path, &problem);
        if (part) {
            g_ptr_array_add(store->parts, part);
        } else if (error_is(problem, ERROR_DAMAGED)) {
            g_ptr_array_add(store->warnings, g_strdup(problem->message));
        } else {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
    }
    return true;
}

/* Sealed parts come first, and then the journal's records. */
static int compare_parts(const void *left, const void *right) {
    const Part *a = *(Part *const *)left, *b = *(Part *const *)right;
    uint64_t x = part_summary(a)->first_sequence, y = part_summary(b)->first_sequence;
    if (!part_epoch_name(a) != !part_epoch_name(b))
        return part_epoch_name(a) ? -1 : 1;
    return x != y ? (x > y) - (x < y) : g_strcmp0(part_epoch_name(a), part_epoch_name(b));
}

/* Puts a part before every part that it can replace. Of two thinned files of one range, the later
 * name was written later. */
static int compare_reach(const void *left, const void *right) {
    const Part *a = *(Part *const *)left, *b = *(Part *const *)right;
    const PartSummary *x = part_summary(a), *y = part_summary(b);
    if (x->first_sequence != y->first_sequence)
        return x->first_sequence > y->first_sequence ? 1 : -1;
    if (x->last_sequence != y->last_sequence)
        return x->last_sequence < y->last_sequence ? 1 : -1;
    return (int)folding_coarseness(part_folding(b)) - (int)folding_coarseness(part_folding(a))
               ?: g_strcmp0(part_epoch_name(b), part_epoch_name(a));
}

/* `rivals` are the parts so far that are kept, and whose numbers may reach those of `part`. */
static bool is_replaced(Store *store, SliceRanges *ranges, GPtrArray *rivals, Part *part,
                        bool *replaced, GError **error) {
    const Part *sharer = NULL;
    for (guint i = rivals->len; i-- > 0 && !*replaced;) {
        Part *rival = rivals->pdata[i];
        Sharing sharing;
        if (!slice_ranges_compare(ranges, part, rival, &sharing, error))
            return false;
        *replaced = sharing == SHARES_ALL;
        sharer = sharing == SHARES_SOME ? rival : sharer;
        if (part_summary(rival)->last_sequence < part_summary(part)->first_sequence)
            g_ptr_array_remove_index_fast(rivals, i);
    }
    if (sharer && !*replaced)
        g_ptr_array_add(store->overlaps,
                        g_strdup_printf("%s: %s and %s have some of the same slices, as copies of "
                                        "a store do that went separate ways",
                                        store->path, part_epoch_name(sharer) ?: STORE_JOURNAL,
                                        part_epoch_name(part) ?: STORE_JOURNAL));
    return true;
}

/* Takes out each part all of whose slices are in another. */
static bool set_aside_replaced(Store *store, GError **error) {
    g_autoptr(GPtrArray) found = g_steal_pointer(&store->parts);
    store->parts = g_ptr_array_new_with_free_func((GDestroyNotify)part_free);
    g_autoptr(SliceRanges) ranges = slice_ranges_new();
    g_autoptr(GPtrArray) rivals = g_ptr_array_new();
    g_ptr_array_sort(found, compare_reach);
    for (guint i = 0; i < found->len; i++) {
        Part *part = found->pdata[i];
        bool replaced = false;
        if (!is_replaced(store, ranges, rivals, part, &replaced, error))
            return false;
        if (!replaced)
            g_ptr_array_add(rivals, part);
        if (!replaced || part_epoch_name(part))
            g_ptr_array_add(replaced ? store->replaced : store->parts,
                            g_steal_pointer(&found->pdata[i]));
    }
    g_ptr_array_sort(store->parts, compare_parts);
    return true;
}

static Store *store_new(const char *path) {
    Store *store = g_new(Store, 1);
    *store = (Store){
        .path = g_strdup(path),
        .fd = -1,
        .epochs_fd = -1,
        .replaced = g_ptr_array_new_with_free_func((GDestroyNotify)part_free),
        .parts = g_ptr_array_new_with_free_func((GDestroyNotify)part_free),
        .overlaps = g_ptr_array_new_with_free_func(g_free),
        .archived = g_ptr_array_new(),
        .wait_parts = g_ptr_array_new_with_free_func((GDestroyNotify)part_free),
        .wait_entries = g_ptr_array_new(),
        .warnings = g_ptr_array_new_with_free_func(g_free),
        .journal_fds = g_array_new(FALSE, FALSE, sizeof(int)),
    };
    g_array_set_clear_func(store->journal_fds, (GDestroyNotify)fd_clear);
    return store;
}

static Store *open_once(int fd, const char *path, const char *folder, GError **error) {
    g_autoptr(Store) store = store_new(path);
    store->fd = folder_open(fd, ".");
    store->epochs_fd = folder_open(fd, folder);
    if (store->fd < 0 || store->epochs_fd < 0) {
        error_set_errno(error, "cannot open %s/%s", path, folder);
        return NULL;
    }

    if ((g_str_equal(folder, STORE_EPOCHS) && !read_journal(store, error)) ||
        !read_epochs(store, folder, error) || !set_aside_replaced(store, error))
        return NULL;
    return g_steal_pointer(&store);
}

static Store *open_settled(int fd, const char *path, const char *folder, GError **error) {
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) problem = NULL;
        Store *store = open_once(fd, path, folder, &problem);
        if (store)
            return store;
        if (!error_is(problem, ERROR_CHANGED) || attempt == ATTEMPTS) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return NULL;
        }
    }
}

Store *store_open_fd(int fd, const char *path, GError **error) {
    return open_settled(fd, path, STORE_EPOCHS, error);
}

Store *store_open_saved(int fd, const char *path, const char *name, GError **error) {
    g_autofree char *folder = g_build_filename(STORE_SAVED, name, NULL);
    return open_settled(fd, path, folder, error);
}

Store *store_open(const char *path, GError **error) {
    auto_fd int fd = layout_open(path, error);
    return fd >= 0 ? store_open_fd(fd, path, error) : NULL;
}

static bool read_archive(Store *store, GError **error) {
    int fd = file_open_regular(AT_FDCWD, store->path);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot open %s", store->path);
    g_array_append_val(store->journal_fds, fd);
    if (!(store->archive = archive_read(fd, store->path, error)))
        return false;
    for (guint i = 0; i < store->archive->parts->len; i++) {
        ArchivePart *entry = &g_array_index(store->archive->parts, ArchivePart, i);
        GError *problem = NULL;
        Part *part =
            part_open_archived(fd, entry->at, entry->layers, entry->folding, store->path, &problem);
        if (part) {
            bool is_of_waits = part_summary(part)->is_of_waits;
            g_ptr_array_add(is_of_waits ? store->wait_parts : store->parts, part);
            g_ptr_array_add(is_of_waits ? store->wait_entries : store->archived, entry);
        } else if (!damage_tolerate(problem, store->warnings, error)) {
            return false;
        }
    }
    return true;
}

static bool is_unreadable_file(const char *path) {
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) && access(path, R_OK) < 0;
}

/* A store's refusal says what kind of file it is. */
static Store *refuse_file(const char *path, GError **error) {
    g_autoptr(GError) problem = NULL;
    Store *store = store_open(path, &problem);
    if (!store)
        error_set(error, problem->code, "%s; nor does it start as an archive does",
                  problem->message);
    return store;
}

Store *store_open_any(const char *path, GError **error) {
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return store_open(path, error);
    if (!archive_is_at(path) && !is_unreadable_file(path))
        return refuse_file(path, error);
    g_autoptr(Store) store = store_new(path);
    return read_archive(store, error) ? g_steal_pointer(&store) : NULL;
}

bool store_list_sources(const char *path, GPtrArray *paths, GPtrArray *warnings) {
    auto_fd int fd = folder_open(AT_FDCWD, path);
    bool is_store = fd >= 0 && layout_check(fd, path, NULL);
    g_autoptr(GPtrArray) names = fd >= 0 && !is_store ? folder_list(fd, ".", NULL) : NULL;
    g_autoptr(GPtrArray) others = g_ptr_array_new_with_free_func(g_free);
    guint before = paths->len;
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        if (*name == '.' || g_str_equal(name, "lost+found"))
            continue;
        char *inner = g_build_filename(path, name, NULL);
        g_ptr_array_add(archive_is_at(inner) ? paths : others, inner);
    }
    if (paths->len == before) {
        g_ptr_array_add(paths, g_strdup(path));
        return false;
    }
    for (guint i = 0; warnings && i < others->len; i++) {
        const char *other = others->pdata[i];
        g_ptr_array_add(warnings, g_strdup_printf("%s %s, and is left out", other,
                                                  is_unreadable_file(other) ? "may not be read"
                                                                            : "is no archive"));
    }
    return true;
}

/* A record leaves out the waits that go on from earlier ones, so the journal's are sealed in
 * memory.
 */
static bool add_journal_waits(Store *store, guint first_record, GError **error) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    if (first_record < store->parts->len &&
        !waits_seal((Part *const *)store->parts->pdata + first_record,
                    store->parts->len - first_record, store->warnings, bytes, error))
        return false;
    if (bytes->len == 0)
        return true;
    int fd = memfd_create("everprof-waits", MFD_CLOEXEC);
    if (fd >= 0)
        g_array_append_val(store->journal_fds, fd);
    if (fd < 0 || !fd_write_all(fd, bytes->str, bytes->len))
        return FAIL_ERRNO(error, "cannot hold the waits of %s in memory", store->path);
    g_autofree char *path = g_build_filename(store->path, STORE_JOURNAL, NULL);
    Part *part = part_open_record((Extent){fd, 0, bytes->len}, path, error);
    if (part)
        g_ptr_array_add(store->wait_parts, part);
    return part != NULL;
}

static bool find_waits(Store *store, GError **error) {
    guint i = 0;
    for (; i < store->parts->len && part_epoch_name(store->parts->pdata[i]); i++) {
        const Part *part = store->parts->pdata[i];
        /* A kept record is a link of a chain that was sealed without it. */
        if (!part_has_waits(part) || (!part_is_folder(part) && !part_folding(part)))
            continue;
        GError *problem = NULL;
        Part *waits = part_open_waits(part, &problem);
        if (waits)
            g_ptr_array_add(store->wait_parts, waits);
        else if (!damage_tolerate(problem, store->warnings, error))
            return false;
    }
    return add_journal_waits(store, i, error);
}

bool store_turn_to_waits(Store *store, GError **error) {
    if (!store->archive && !find_waits(store, error))
        return false;
    g_ptr_array_unref(store->parts);
    g_ptr_array_unref(store->archived);
    store->parts = g_ptr_array_ref(store->wait_parts);
    store->archived = g_ptr_array_ref(store->wait_entries);
    return true;
}

void store_free(Store *store) {
    if (!store)
        return;
    g_ptr_array_unref(store->parts);
    g_ptr_array_unref(store->replaced);
    g_ptr_array_unref(store->overlaps);
    g_ptr_array_unref(store->archived);
    g_ptr_array_unref(store->wait_parts);
    g_ptr_array_unref(store->wait_entries);
    archive_unref(store->archive);
    g_clear_pointer(&store->warnings, g_ptr_array_unref);
    g_array_unref(store->journal_fds);
    fd_clear(&store->epochs_fd);
    fd_clear(&store->fd);
    g_free(store->path);
    g_free(store);
}
