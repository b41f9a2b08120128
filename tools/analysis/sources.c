#include "tools/analysis/sources.h"

#include <errno.h>

#include "lib/base/files.h"
#include "lib/base/hash.h"
#include "tools/analysis/code.h"

#define LARGEST_SOURCE_MIB 64
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct Sources {
    char *const *folders, *const *mappings;
    GHashTable *files; /* users and path -> SourceFile */
};

static void source_file_free(void *data) {
    SourceFile *file = data;
    g_free(file->path);
    g_free(file->problem);
    g_ptr_array_unref(file->lines);
    g_free(file->bytes);
    g_free(file);
}

static bool check_options(char *const *folders, char *const *mappings, GError **error) {
    for (; folders && *folders; folders++)
        if (!g_file_test(*folders, G_FILE_TEST_IS_DIR))
            return FAIL(error, ERROR_USAGE, "there is no folder '%s' to look for sources in",
                        *folders);
    for (; mappings && *mappings; mappings++)
        if (!strchr(*mappings, '=') || **mappings == '=')
            return FAIL(error, ERROR_USAGE,
                        "--map-prefix takes OLD=NEW, such as /build/app=/home/me/app, not '%s'",
                        *mappings);
    return true;
}

Sources *sources_new(char *const *folders, char *const *mappings, GError **error) {
    if (!check_options(folders, mappings, error))
        return NULL;
    Sources *sources = g_new(Sources, 1);
    *sources = (Sources){folders, mappings,
                         g_hash_table_new_full(hash_text, g_str_equal, g_free, source_file_free)};
    return sources;
}

void sources_free(Sources *sources) {
    if (!sources)
        return;
    g_hash_table_unref(sources->files);
    g_free(sources);
}

/* The search for one file. It ends at the first place that has one, whether that opens or not. */
typedef struct {
    const UserSet *users;
    char *path; /* NULL until then */
    int fd, error;
    bool is_in_named_folder;
} Search;

/* Takes `path`. `folder` is one that the reader named, or NULL. */
static void try_path(Search *search, const char *folder, char *path) {
    if (search->path || !g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        g_free(path);
        return;
    }
    search->path = path;
    search->is_in_named_folder = folder != NULL;
    search->fd = folder ? file_open_below(folder, path, search->users)
                        : file_open_for_users(path, search->users);
    search->error = errno;
}

static void try_mapping(Search *search, const char *mapping, const char *path) {
    const char *equals = strchr(mapping, '='), *new = equals + 1;
    size_t n = equals - mapping;
    while (n > 0 && mapping[n - 1] == '/')
        n--;
    if (strncmp(path, mapping, n) != 0 || (path[n] && path[n] != '/'))
        return;
    /* A shell leaves a tilde alone in the middle of a word. */
    bool in_home = new[0] == '~' && (!new[1] || new[1] == '/');
    const char *start = in_home ? g_get_home_dir() : *new ? "" : ".";
    g_autofree char *folder = g_build_filename(start, new + in_home, NULL);
    try_path(search, folder, g_build_filename(folder, path + n, NULL));
}

static void locate(Search *search, const Sources *sources, const char *path) {
    for (char *const *mapping = sources->mappings; mapping && *mapping; mapping++)
        try_mapping(search, *mapping, path);
    /* A project's own string.h must not stand in for the system's. */
    if (g_str_has_prefix(path, "/usr/include/") || g_str_has_prefix(path, "/usr/lib/"))
        try_path(search, NULL, g_strdup(path));
    for (const char *end = path; end && *end && !search->path; end = strchr(end + 1, '/'))
        for (char *const *folder = sources->folders; folder && *folder; folder++)
            try_path(search, *folder, g_build_filename(*folder, end, NULL));
    try_path(search, NULL, g_strdup(path));
}

/* As compilers count them: a line ends with LF, CR or both. */
static void split_lines(SourceFile *file, size_t size) {
    char *at = file->bytes, *end = at + size;
    for (char *nul = at; (nul = memchr(nul, 0, end - nul));)
        *nul = ' ';
    if (g_str_has_prefix(at, BYTE_ORDER_MARK))
        at += strlen(BYTE_ORDER_MARK);
    while (at < end) {
        g_ptr_array_add(file->lines, at);
        char *stop = at + strcspn(at, "\r\n");
        at = stop + 1 + (stop[0] == '\r' && stop[1] == '\n');
        *stop = 0;
    }
}

static void read_file(SourceFile *file, int fd) {
    struct stat status;
    size_t size;
    if (fd >= 0 && fstat(fd, &status) == 0 &&
        (file->bytes = fd_read_all(fd, LARGEST_SOURCE_MIB * MIB, &size))) {
        file->modified_ns = modified_ns(&status);
        file->changed_ns = status.st_ctim.tv_sec * (int64_t)NS_PER_SECOND + status.st_ctim.tv_nsec;
        g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
        g_checksum_update(checksum, (const guchar *)file->bytes, (gssize)size);
        g_checksum_get_digest(checksum, file->md5, &(gsize){sizeof file->md5});
        split_lines(file, size);
    } else {
        file->problem = g_strdup_printf(
            "cannot read %s: %s; name a folder with a copy in --source-dir", file->path,
            errno == EFBIG ? "it is over " G_STRINGIFY(LARGEST_SOURCE_MIB) " MiB"
                           : g_strerror(errno));
    }
}

static SourceFile *source_file_new(const Sources *sources, const char *path, const UserSet *users) {
    Search search = {.users = users, .fd = -1};
    locate(&search, sources, path);
    auto_fd int fd = search.fd;
    SourceFile *file = g_new0(SourceFile, 1);
    file->lines = g_ptr_array_new();
    file->path = search.path ?: g_strdup(path);
    file->is_in_named_folder = search.is_in_named_folder;
    errno = search.error;
    if (!search.path)
        file->problem = g_strdup_printf(
            "cannot find %s; say where it is now with --source-dir FOLDER or --map-prefix OLD=NEW",
            path);
    else if (fd < 0 && errno == EPERM)
        file->problem = g_strdup_printf(
            "%s is not shown, since whoever ran the program is not known to have the right to read "
            "it; if it is the program's source, name its folder with --source-dir",
            file->path);
    else
        read_file(file, fd);
    return file;
}

const SourceFile *sources_find(Sources *sources, const char *path, const UserSet *users) {
    g_autoptr(GString) key = g_string_new(NULL);
    for (unsigned i = 0; i < users->n; i++)
        g_string_append_printf(key, "%u,", users->uids[i]);
    g_string_append_printf(key, ":%s", path);
    SourceFile *file = g_hash_table_lookup(sources->files, key->str);
    if (!file)
        g_hash_table_insert(sources->files, g_strdup(key->str),
                            file = source_file_new(sources, path, users));
    return file;
}
