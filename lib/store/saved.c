#include "lib/store/saved.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"
#include "lib/format/section.h"

#define RANGE_FILE "range"
#define UNFINISHED TEMPORARY_PREFIX "saving"

bool saved_check_name(const char *name, GError **error) {
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_");
    return (g_ascii_isalnum(name[0]) && !name[length] && length <= SAVED_NAME_MAX) ||
           FAIL(error, ERROR_USAGE,
                "'%.80s' cannot name a saved range; use at most %d letters, digits, dots, dashes "
                "and underscores, and start with a letter or digit",
                name, SAVED_NAME_MAX);
}

GPtrArray *saved_list(int store_fd, GError **error) {
    if (faccessat(store_fd, STORE_SAVED, F_OK, AT_EACCESS) < 0 && errno == ENOENT)
        return g_ptr_array_new();
    GPtrArray *names = folder_list(store_fd, STORE_SAVED, error);
    for (guint i = names ? names->len : 0; i-- > 0;)
        if (!saved_check_name(names->pdata[i], NULL))
            g_ptr_array_remove_index(names, i);
    return names;
}

static bool check_exists(int store_fd, const char *path, const char *name, GError **error) {
    g_autoptr(GPtrArray) names = saved_check_name(name, error) ? saved_list(store_fd, error) : NULL;
    if (!names || g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        return names != NULL;
    g_ptr_array_add(names, NULL);
    g_autofree char *others = g_strjoinv(", ", (char **)names->pdata);
    return FAIL(error, ERROR_NOT_FOUND, "%s has no saved range '%s'; %s%s", path, name,
                *others ? "it has " : "`everprof save` makes one", others);
}

static bool read_range(int store_fd, const char *file, SavedRange *range, GError **error) {
    auto_fd int fd = file_open_regular(store_fd, file);
    if (fd < 0)
        return errno == ENOENT ? FAIL(error, ERROR_DAMAGED, "is missing")
                               : FAIL_ERRNO(error, "cannot be opened");
    g_autoptr(GString) raw = block_read(&(Extent){fd, 0, MIB}, BLOCK_RANGE, NULL, error);
    if (!raw)
        return false;
    Cursor in = cursor_over(raw->str, raw->len);
    range->since_ns = cursor_signed(&in);
    range->until_ns = cursor_signed(&in);
    return sections_read(&in, &(Sections){0}, error) &&
           (!in.failed || FAIL(error, ERROR_DAMAGED, "is malformed"));
}

Store *saved_open(int store_fd, const char *path, const char *name, SavedRange *range,
                  GError **error) {
    if (!check_exists(store_fd, path, name, error))
        return NULL;
    g_autofree char *file = g_build_filename(STORE_SAVED, name, RANGE_FILE, NULL);
    if (read_range(store_fd, file, range, error))
        return store_open_saved(store_fd, path, name, error);
    g_prefix_error(error, "%s/%s ", path, file);
    return NULL;
}

bool saved_overlaps(SavedRange range, const Part *part) {
    const PartSummary *summary = part_summary(part);
    return part_epoch_name(part) && summary->first_start_ns < range.until_ns &&
           (summary->last_start_ns >= range.since_ns || summary->end_ns > range.since_ns);
}

static bool link_file(int from_fd, int to_fd, const char *name, GError **error) {
    return linkat(from_fd, name, to_fd, name, 0) == 0 || FAIL_ERRNO(error, "cannot link %s", name);
}

static bool link_epoch(int epochs_fd, int saved_fd, const char *name, GError **error) {
    auto_fd int from_fd = folder_open(epochs_fd, name);
    auto_fd int to_fd = folder_ensure(saved_fd, name, STORE_FOLDER_MODE, error);
    g_autoptr(GPtrArray) files = to_fd >= 0 ? folder_list(epochs_fd, name, error) : NULL;
    for (guint i = 0; files && i < files->len; i++)
        if (!link_file(from_fd, to_fd, files->pdata[i], error))
            return false;
    return files && (fsync(to_fd) == 0 || FAIL_ERRNO(error, "cannot sync %s", name));
}

static bool fill(int fd, const Store *store, SavedRange range, GError **error) {
    for (guint i = 0; i < store->parts->len; i++) {
        const Part *part = store->parts->pdata[i];
        if (saved_overlaps(range, part) && !(part_is_folder(part) ? link_epoch : link_file)(
                                               store->epochs_fd, fd, part_epoch_name(part), error))
            return false;
    }
    g_autoptr(GString) raw = g_string_new(NULL);
    put_signed(raw, range.since_ns);
    put_signed(raw, range.until_ns);
    g_autoptr(GString) block = g_string_new(NULL);
    block_append(block, BLOCK_RANGE, NULL, raw->str, raw->len);
    return file_publish(fd, RANGE_FILE, block->str, block->len, STORE_FILE_MODE, error);
}

bool saved_create(const Store *store, const char *name, SavedRange range, GError **error) {
    g_autoptr(GPtrArray) names =
        saved_check_name(name, error) ? saved_list(store->fd, error) : NULL;
    if (!names)
        return false;
    if (g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        return FAIL(error, ERROR_FAILED,
                    "'%s' is saved already; choose another name, or run `everprof forget %s`", name,
                    name);
    if (names->len >= SAVED_MAX)
        return FAIL(error, ERROR_TOO_MANY, "a store keeps at most %d saved ranges; forget one",
                    SAVED_MAX);

    auto_fd int all_fd = folder_ensure(store->fd, STORE_SAVED, STORE_FOLDER_MODE, error);
    if (all_fd < 0 || !tree_remove(all_fd, UNFINISHED, error))
        return false;
    auto_fd int fd = folder_ensure(all_fd, UNFINISHED, STORE_FOLDER_MODE, error);
    if (fd >= 0 && fill(fd, store, range, error) &&
        ((renameat(all_fd, UNFINISHED, all_fd, name) == 0 && fsync(all_fd) == 0) ||
         FAIL_ERRNO(error, "cannot save '%s'", name)))
        return true;
    tree_remove(all_fd, UNFINISHED, NULL);
    return false;
}

bool saved_forget(int store_fd, const char *path, const char *name, GError **error) {
    if (!check_exists(store_fd, path, name, error))
        return false;
    auto_fd int all_fd = folder_open(store_fd, STORE_SAVED);
    return layout_remove(all_fd, name, error) &&
           (fsync(all_fd) == 0 || FAIL_ERRNO(error, "cannot forget '%s'", name));
}
