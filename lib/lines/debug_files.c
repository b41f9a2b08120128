#include "lib/lines/debug_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/elf_member.h"
#include "lib/base/files.h"
#include "lib/lines/debug_paths.h"
#include "lib/lines/debuginfod.h"
#include "lib/lines/names.h"
#include "lib/symbols/dwarf_input.h"
#include "lib/symbols/elf_sections.h"

G_LOCK_DEFINE_STATIC(missing); /* images are opened on several threads */

void debug_file_free(DebugFile *file) {
    if (!file)
        return;
    symbol_index_free(file->index);
    elf_image_free(file->image);
    fd_clear(&file->fd);
    g_free(file->path);
    g_free(file);
}

static char *descriptor_path(int fd) {
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

char *debug_file_folder(const DebugFile *file) {
    g_autofree char *link = descriptor_path(file->fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    return g_path_get_dirname(path ? path : file->path);
}

/* Other users chose these paths, and merely opening a device can act on it. */
static int open_only_if_regular(const char *path) {
    auto_fd int place = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (place < 0 || fstat(place, &status) < 0)
        return -1;
    g_autofree char *link = descriptor_path(place);
    errno = ENOENT;
    return S_ISREG(status.st_mode) ? file_open_regular(AT_FDCWD, link) : -1;
}

static bool is_in_debug_folder(const DebugSearch *search, const char *path) {
    for (char **dir = search->dirs; *dir; dir++) {
        g_autofree char *start = g_build_filename(*dir, "/", NULL);
        if (g_str_has_prefix(path, start) && !strstr(path + strlen(start) - 1, "/../"))
            return true;
    }
    return false;
}

/* The image's own path came from the kernel, unless a link has been put there since. */
static int open_chosen_by_users(const DebugSearch *search, const char *path) {
    if (g_strv_contains((const char *const *)search->paths, path)) {
        auto_fd int fd = open_only_if_regular(path);
        g_autofree char *link = descriptor_path(fd);
        g_autofree char *real = fd >= 0 ? g_file_read_link(link, NULL) : NULL;
        if (g_strcmp0(real, path) == 0)
            return g_steal_fd(&fd);
    }
    return file_open_for_users(path, &search->users);
}

/* The first reason is kept, since likelier places are tried first. */
static void refuse(DebugSearch *search, const char *path, const char *reason) {
    if (!search->refusal && !search->is_at_hidden_path)
        search->refusal = g_strdup_printf("%s was not used: %s", path, reason);
}

static DebugFile *debug_file_new(DebugSearch *search, const char *path, int fd) {
    g_autoptr(DebugFile) file = g_new0(DebugFile, 1);
    file->path = g_strdup(search->is_at_hidden_path ? "another copy" : path);
    file->fd = fd;
    g_autoptr(GError) error = NULL;
    file->image = elf_image_open(fd, &error);
    if (file->image)
        return g_steal_pointer(&file);
    refuse(search, path, error->message);
    return NULL;
}

static bool is_path_of_image(const DebugSearch *search, const char *path) {
    return search->kind == IMAGE_FILE && g_strv_contains((const char *const *)search->paths, path);
}

/* Replaces an archive's descriptor with one of the image, if that is inside. */
static void enter_archive(const DebugSearch *search, int *fd) {
    g_autoptr(ElfImage) outer = elf_image_open(*fd, NULL);
    const GArray *segments = search->index->segments;
    if (outer || segments->len == 0)
        return;
    const ImageSegment *last = &g_array_index(segments, ImageSegment, segments->len - 1);
    for (ElfMember member = {0}; elf_member_next(*fd, &member);) {
        auto_fd int copy_fd =
            member.code_end == last->offset + last->size ? elf_member_copy(*fd, &member) : -1;
        g_autoptr(ElfImage) image = copy_fd >= 0 ? elf_image_open(copy_fd, NULL) : NULL;
        bool has_id;
        if (image && elf_image_has_id(image, &search->id, &has_id, NULL) && has_id) {
            fd_clear(fd);
            *fd = g_steal_fd(&copy_fd);
            return;
        }
    }
}

static DebugFile *debug_file_open(DebugSearch *search, const char *path, bool is_trusted) {
    is_trusted = is_trusted || is_in_debug_folder(search, path);
    int fd = is_trusted ? open_only_if_regular(path) : open_chosen_by_users(search, path);
    if (fd < 0 && errno == EPERM)
        refuse(search, path, "whoever ran the image is not known to have the right to read it");
    struct stat status;
    uid_t owner = is_trusted ? 0 : fd >= 0 && fstat(fd, &status) == 0 ? status.st_uid : USER_ANYONE;
    if (fd >= 0 && is_path_of_image(search, path))
        enter_archive(search, &fd);
    if (fd < 0 && errno == EACCES)
        refuse(search, path, "permission denied");
    DebugFile *file = fd >= 0 ? debug_file_new(search, path, fd) : NULL;
    if (file) {
        file->owner = owner;
        g_autofree char *folder = debug_file_folder(file);
        file->may_map = g_str_has_prefix(folder, SYSTEM_DEBUG_DIR "/");
    }
    return file;
}

static DebugFile *debug_file_fetch(DebugSearch *search, GBytes *build_id) {
    if (!build_id || !debuginfod_is_wanted())
        return NULL;
    g_autoptr(GError) error = NULL;
    g_autofree char *path = debuginfod_find_cached(build_id);
    if (!path && search->missing) {
        G_LOCK(missing);
        g_array_append_val(search->missing, ((MissingFile){search->id, g_bytes_ref(build_id)}));
        G_UNLOCK(missing);
    } else if (!path) {
        path = debuginfod_fetch(build_id, &error);
    }
    if (error)
        refuse(search, "debuginfod", error->message);
    DebugFile *file = path ? debug_file_open(search, path, true) : NULL;
    if (file)
        file->may_map = true;
    return file;
}

static bool has_build_id(const DebugFile *file, GBytes *expected) {
    GBytes *found = elf_image_build_id(file->image);
    return found && expected ? g_bytes_equal(found, expected) : found == expected;
}

static bool has_wanted(const DebugSearch *search, const DebugFile *file, DebugWant want) {
    if (want == WANT_SYMBOLS)
        return elf_image_coverage(file->image) > search->index->coverage;
    return want == WANT_LINES ? elf_image_has_dwarf(file->image) : elf_image_has_code(file->image);
}

static bool is_kernel_code(const DebugSearch *search) {
    return search->kind == IMAGE_KERNEL || search->kind == IMAGE_MODULE;
}

static bool improve(const DebugSearch *search, DebugFile *file, GError **error) {
    if (!file->index)
        file->index = elf_image_improve_index(file->image, search->index, error);
    return file->index != NULL;
}

/* Where the build ID is known to be another build's too, a part that the image lacked is no proof.
 */
static bool check_digests(const DebugSearch *search, DebugFile *file, GError **error) {
    const Digests *own = &search->index->digests, *found = elf_image_digests(file->image);
    Digests merged = *own;
    return (!digests_conflict(own, found) &&
            !(search->index->shares_build_id && digests_merge(&merged, found))) ||
           FAIL(error, ERROR_CHANGED, "its names or lines are those of another build");
}

/* Whether one of the image's paths now holds other code under its build ID. */
static bool was_rebuilt(const DebugSearch *search) {
    for (size_t i = 0; search->paths[i] && i < DEBUG_MAX_PATHS; i++) {
        auto_fd int fd = open_only_if_regular(search->paths[i]);
        DebugFile file = {.image = fd >= 0 ? elf_image_open(fd, NULL) : NULL};
        bool has_id = true;
        if (file.image && has_build_id(&file, search->index->build_id))
            elf_image_has_id(file.image, &search->id, &has_id, NULL);
        elf_image_free(file.image);
        if (!has_id)
            return true;
    }
    return false;
}

/* Linkers write hashes of these lengths, in which successive bytes seldom differ by the same step.
 */
static bool looks_like_a_hash(GBytes *build_id) {
    size_t size, n_regular = 0;
    const uint8_t *bytes = g_bytes_get_data(build_id, &size);
    for (size_t i = 2; i < size; i++)
        n_regular += (uint8_t)(bytes[i] - bytes[i - 1]) == (uint8_t)(bytes[i - 1] - bytes[i - 2]);
    return (size == 8 || size == 16 || size == 20 || size == 32) && n_regular < 3;
}

/* For a file with no code and no link to it. Nothing in it can be compared with the image's code.
 */
static bool prove_by_build_id(DebugSearch *search, DebugFile *file, GError **error) {
    const SymbolIndex *index = search->index;
    if (!index->build_id || !index->layout)
        return FAIL(error, ERROR_CHANGED, "the image has too little left to prove it by");
    if (!improve(search, file, error) || !check_digests(search, file, error))
        return false;
    if (elf_image_digests(file->image)->of[DIGEST_DWARF] && index->digests.of[DIGEST_DWARF])
        return true;
    const Namesakes *namesakes = &search->namesakes;
    if (index->shares_build_id || was_rebuilt(search) ||
        (namesakes->exist && namesakes->exist(namesakes->data, index->build_id)))
        return FAIL(error, ERROR_CHANGED,
                    "several builds have its build ID, and no debug link "
                    "says which it is of");
    search->trusted_build_id = !looks_like_a_hash(index->build_id);
    return true;
}

/* A build ID is only a claim: it can be set by hand, and survives patching. */
static bool prove(DebugSearch *search, DebugFile *file, GError **error) {
    const SymbolIndex *index = search->index;
    if (!has_build_id(file, index->build_id))
        return FAIL(error, ERROR_CHANGED, "it is of another build");
    if (is_kernel_code(search)) /* kernel_layout.h proves each function as it is asked for */
        return true;
    if (index->layout && index->layout != elf_image_layout(file->image))
        return FAIL(error, ERROR_CHANGED, "its sections are not those of the image");

    bool has_code = elf_image_has_code(file->image);
    bool has_id = false;
    if (has_code && !elf_image_has_id(file->image, &search->id, &has_id, error))
        return false;
    if (has_id)
        return check_digests(search, file, error);
    uint32_t crc;
    if (index->debuglink && index->digests.of[DIGEST_DEBUG_LINK] != DIGEST_DISPUTED)
        return elf_image_crc(file->image, &crc, error) &&
               (crc == index->debuglink_crc ||
                FAIL(error, ERROR_CHANGED, "its checksum is not that in the image's debug link"));
    if (has_code)
        return FAIL(error, ERROR_CHANGED, "its code or symbols differ from the image's");
    return prove_by_build_id(search, file, error);
}

/* Takes `candidate`, which may be NULL, and gives it back if it serves. */
static DebugFile *accept_file(DebugSearch *search, DebugFile *candidate, DebugWant want,
                              bool proven) {
    g_autoptr(DebugFile) file = candidate;
    if (!file || !has_wanted(search, file, want))
        return NULL;
    g_autoptr(GError) error = NULL;
    if ((proven || prove(search, file, &error)) &&
        (want != WANT_SYMBOLS || improve(search, file, &error)))
        return g_steal_pointer(&file);
    refuse(search, file->path, error->message);
    return NULL;
}

static DebugFile *try_kept(DebugSearch *search, DebugWant want) {
    int fd = search->binary_fd >= 0 ? fcntl(search->binary_fd, F_DUPFD_CLOEXEC, 0) : -1;
    DebugFile *file = fd >= 0 ? debug_file_new(search, "the kept binary", fd) : NULL;
    if (file)
        file->may_map = true;
    const uint64_t *digests = search->index->digests.of;
    return accept_file(search, file, want,
                       digests[DIGEST_DWARF] != DIGEST_DISPUTED &&
                           digests[DIGEST_PACKED_DWARF] != DIGEST_DISPUTED);
}

/* Tries the paths from *next on, each once. */
static DebugFile *try_paths(DebugSearch *search, GPtrArray *paths, guint *next, DebugWant want) {
    DebugFile *file = NULL;
    for (guint first; !file && *next < paths->len; ++*next) {
        const char *path = paths->pdata[*next];
        if (g_ptr_array_find_with_equal_func(paths, path, g_str_equal, &first) && first == *next)
            file = accept_file(search, debug_file_open(search, path, false), want, false);
    }
    return file;
}

DebugFile *debug_file_find(DebugSearch *search, DebugWant want) {
    GBytes *build_id = search->index->build_id;
    /* The kernel patches its code as it loads it, so no file holds what ran. */
    if (is_kernel_code(search) ? want != WANT_LINES || !build_id
                               : search->kind != IMAGE_FILE && search->kind != IMAGE_VDSO)
        return NULL;

    DebugFile *file = try_kept(search, want);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    guint next = 0;
    if (!file && build_id) {
        debug_paths_by_build_id(paths, search->dirs, build_id);
        file = try_paths(search, paths, &next, want);
    }
    for (size_t i = 0; !file && search->paths[i] && i < DEBUG_MAX_PATHS; i++) {
        search->is_at_hidden_path = i + search->n_hidden_paths >= g_strv_length(search->paths);
        debug_paths_by_name(paths, search->dirs, search->kind, search->paths[i],
                            search->index->debuglink);
        file = try_paths(search, paths, &next, want);
    }
    search->is_at_hidden_path = false;
    if (!file && want != WANT_CODE)
        file = accept_file(search, debug_file_fetch(search, build_id), want, false);
    if (file)
        g_clear_pointer(&search->refusal, g_free);
    return file;
}

/* The programs that use a shared file state its checksum too, but with a flag of 0. */
static bool is_supplement(const DebugFile *file, GBytes *checksum) {
    g_autoptr(Elf) elf = elf_open(file->fd, ELF_C_READ, NULL);
    Section section;
    const Elf_Data *data =
        elf && section_named(elf, ".debug_sup", &section) ? section_read(&section, NULL) : NULL;
    if (!data || data->d_size == 0)
        return false;
    Input in = {data->d_buf, (uint8_t *)data->d_buf + data->d_size, false};
    take(&in, 2); /* the version */
    bool is_shared = take_fixed(&in, 1) == 1;
    take_string(&in);
    uint64_t size = take_leb(&in, false);
    const uint8_t *bytes = take(&in, size);
    return is_shared && bytes && size == g_bytes_get_size(checksum) &&
           memcmp(bytes, g_bytes_get_data(checksum, NULL), size) == 0;
}

DebugFile *debug_file_find_shared(DebugSearch *search, const DebugFile *owner, const char *path,
                                  GBytes *build_id) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *folder = debug_file_folder(owner);
    g_autofree char *base = g_path_get_basename(path);
    const char *below =
        g_str_has_prefix(path, SYSTEM_DEBUG_DIR "/") ? path + strlen(SYSTEM_DEBUG_DIR) : base;
    debug_paths_by_build_id(paths, search->dirs, build_id);
    g_ptr_array_add(paths, g_canonicalize_filename(path, folder));
    for (char **dir = search->dirs; *dir; dir++)
        g_ptr_array_add(paths, g_build_filename(*dir, below, NULL));
    /* The owner may be a kept copy, far from where a relative path starts. */
    for (size_t i = 0; search->paths[i] && search->paths[i][0] == '/' && i < DEBUG_MAX_PATHS; i++) {
        g_autofree char *beside = g_path_get_dirname(search->paths[i]);
        g_ptr_array_add(paths, g_canonicalize_filename(path, beside));
    }
    for (guint i = 0; i <= paths->len; i++) {
        g_autoptr(DebugFile) file = i < paths->len ? debug_file_open(search, paths->pdata[i], false)
                                                   : debug_file_fetch(search, build_id);
        if (file && (has_build_id(file, build_id) || is_supplement(file, build_id)))
            return g_steal_pointer(&file);
    }
    return NULL;
}
