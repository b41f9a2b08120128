/* Kept binaries. A copy is the file as it was, so that readers can map it and touch only the
 * compilation units that they need. */
#include "lib/store/images.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"
#include "lib/store/image_quota.h"
#include "lib/symbols/elf_image.h"

#define USER_FILE "user"

typedef struct {
    ImageId id;
    uid_t user;
    uint64_t bytes;
    int64_t kept_at;
} Copy;

typedef struct {
    GArray *copies;     /* Copy, oldest first */
    GHashTable *totals; /* uid -> uint64_t */
    uint64_t bytes;     /* with the files that are being written */
} Ledger;

static void ledger_clear(Ledger *ledger) {
    g_clear_pointer(&ledger->copies, g_array_unref);
    g_clear_pointer(&ledger->totals, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ledger, ledger_clear)

static uint64_t *total_of(const Ledger *ledger, uid_t user) {
    uint64_t *total = g_hash_table_lookup(ledger->totals, GUINT_TO_POINTER(user));
    if (!total)
        g_hash_table_insert(ledger->totals, GUINT_TO_POINTER(user), total = g_new0(uint64_t, 1));
    return total;
}

static int compare_copies(const void *left, const void *right) {
    const Copy *a = left, *b = right;
    return (a->kept_at > b->kept_at) - (a->kept_at < b->kept_at);
}

static char *path_of(const ImageId *id, const char *file) {
    return g_build_filename(STORE_IMAGES, image_id_text(id).text, file, NULL);
}

static bool ledger_read(Ledger *ledger, int store_fd, GError **error) {
    ledger->copies = g_array_new(FALSE, FALSE, sizeof(Copy));
    ledger->totals = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    auto_fd int images_fd = folder_ensure(store_fd, STORE_IMAGES, STORE_FOLDER_MODE, error);
    g_autoptr(GPtrArray) names = images_fd >= 0 ? folder_list(images_fd, ".", error) : NULL;
    for (guint i = 0; names && i < names->len; i++) {
        Copy copy = {0};
        if (!image_id_parse(names->pdata[i], &copy.id)) {
            ledger->bytes += tree_allocated_bytes(images_fd, names->pdata[i]);
            continue;
        }
        g_autofree char *path = path_of(&copy.id, IMAGE_BINARY_FILE);
        struct stat status;
        if (fstatat(store_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        store_binary_charge(store_fd, &copy.id, &copy.user, &copy.bytes);
        copy.bytes = MAX((uint64_t)status.st_blocks * 512, (uint64_t)status.st_size);
        copy.kept_at = status.st_mtim.tv_sec;
        g_array_append_val(ledger->copies, copy);
        *total_of(ledger, copy.user) += copy.bytes;
        ledger->bytes += copy.bytes;
    }
    g_array_sort(ledger->copies, compare_copies);
    return names != NULL;
}

/* Moves to `evicted` the oldest copy of the user who has most, if that is above `floor_bytes`. */
static bool choose_eviction(Ledger *ledger, uint64_t floor_bytes, GArray *evicted) {
    guint chosen = ledger->copies->len;
    for (guint i = 0; i < ledger->copies->len; i++) {
        uint64_t total = *total_of(ledger, g_array_index(ledger->copies, Copy, i).user);
        chosen = total > floor_bytes ? i : chosen;
        floor_bytes = MAX(floor_bytes, total);
    }
    if (chosen == ledger->copies->len)
        return false;
    Copy copy = g_array_index(ledger->copies, Copy, chosen);
    *total_of(ledger, copy.user) -= copy.bytes;
    ledger->bytes -= copy.bytes;
    g_array_remove_index(ledger->copies, chosen);
    g_array_append_val(evicted, copy);
    return true;
}

/* Evicts copies so that `size` more bytes of that user's fit. If they cannot, evicts nothing. */
static bool evict_for(ImageQuota *quota, uid_t user, uint64_t size, uint64_t quota_bytes,
                      GError **error) {
    g_auto(Ledger) ledger = {0};
    if (!ledger_read(&ledger, quota->store_fd, error))
        return false;
    uint64_t floor_bytes = size ? *total_of(&ledger, user) + size : 0;
    g_autoptr(GArray) evicted = g_array_new(FALSE, FALSE, sizeof(Copy));
    while (ledger.bytes + size > quota_bytes && choose_eviction(&ledger, floor_bytes, evicted))
        continue;
    if (size && ledger.bytes + size > quota_bytes) {
        quota->left.refused_binaries++;
        return FAIL(error, ERROR_NO_SPACE,
                    "kept binaries would pass their share of the store; raise max-size");
    }
    for (guint i = 0; i < evicted->len; i++) {
        const Copy *copy = &g_array_index(evicted, Copy, i);
        g_autofree char *path = path_of(&copy->id, IMAGE_BINARY_FILE);
        if (!tree_remove(quota->store_fd, path, error))
            return false;
        quota->left.bytes += copy->bytes;
    }
    return true;
}

bool store_binaries_trim(int store_fd, uint64_t quota_bytes, GError **error) {
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    return image_quota_lock(&quota, store_fd, false, error) &&
           evict_for(&quota, 0, 0, quota_bytes, error);
}

static bool create_copy(ImageFile *file, int store_fd, const ImageId *id, uid_t user, uint64_t size,
                        uint64_t quota_bytes, GError **error) {
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    return image_quota_lock(&quota, store_fd, false, error) &&
           evict_for(&quota, user, size, quota_bytes, error) &&
           image_file_create(file, &quota, id, size, true, error);
}

static bool copy_unchanged(int from_fd, off_t size, int to_fd, GError **error) {
    g_autoptr(ElfImage) original = elf_image_open(from_fd, error);
    if (!original)
        return false;
    for (off_t at = 0; at < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(sendfile(to_fd, from_fd, &at, (size_t)(size - at)));
        if (n < 0)
            return FAIL_ERRNO(error, "cannot copy the binary");
        if (n == 0)
            return FAIL(error, ERROR_CHANGED, "the binary was cut short while it was copied");
    }
    return elf_image_unchanged(original, error);
}

static bool verify_copy(int store_fd, const ImageId *id, int fd, GError **error) {
    g_autoptr(ElfImage) copy = elf_image_open(fd, error);
    bool has_id;
    if (!copy || !elf_image_has_id(copy, id, &has_id, error))
        return false;
    g_autoptr(SymbolIndex) saved = store_index_header(store_fd, id);
    return (has_id && !(saved && digests_conflict(&saved->digests, elf_image_digests(copy)))) ||
           FAIL(error, ERROR_CHANGED, "the binary is no longer the one that was sampled");
}

bool store_binary_keep(int store_fd, const ImageId *id, int *fd, uid_t user, uint64_t quota_bytes,
                       GError **error) {
    auto_fd int kept_fd = store_binary_open(store_fd, id);
    if (kept_fd >= 0)
        return true;
    struct stat status;
    if (fstat(*fd, &status) < 0)
        return FAIL_ERRNO(error, "cannot copy the binary");
    g_auto(ImageFile) file = IMAGE_FILE_INIT;
    g_autofree char *line = g_strdup_printf("%u\n", user);
    bool copied =
        create_copy(&file, store_fd, id, user, (uint64_t)status.st_size, quota_bytes, error) &&
        copy_unchanged(*fd, status.st_size, file.pending.fd, error);
    fd_clear(fd);
    return copied && verify_copy(store_fd, id, file.pending.fd, error) &&
           image_file_save(store_fd, id, USER_FILE, line, strlen(line), error) &&
           image_file_publish(&file, IMAGE_BINARY_FILE, error);
}

int store_binary_open(int store_fd, const ImageId *id) {
    return store_image_file(store_fd, id, IMAGE_BINARY_FILE);
}

bool store_binary_charge(int store_fd, const ImageId *id, uid_t *user, uint64_t *bytes) {
    auto_fd int binary_fd = store_binary_open(store_fd, id);
    auto_fd int user_fd = store_image_file(store_fd, id, USER_FILE);
    g_autofree char *line = user_fd >= 0 ? fd_read_all(user_fd, 16, NULL) : NULL;
    struct stat status;
    guint64 number;
    if (!line || fstat(binary_fd, &status) < 0 ||
        !g_ascii_string_to_unsigned(g_strchomp(line), 10, 0, UINT32_MAX, &number, NULL))
        return false;
    *user = (uid_t)number;
    *bytes = (uint64_t)status.st_blocks * 512;
    return true;
}
