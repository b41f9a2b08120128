#include "lib/format/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/wording.h"
#include "lib/format/block.h"
#include "lib/format/section.h"

#define FORMAT_PREFIX "everprof store "
#define EXPECTED "a store is the folder that everprofd or `everprof record` writes"

static const char *const folders[] = {STORE_JOURNAL, STORE_EPOCHS, STORE_IMAGES, STORE_MARKS, NULL};

static bool has(int fd, const char *name) {
    struct stat status;
    return fstatat(fd, name, &status, 0) == 0;
}

static bool fail_denied(const char *path, GError **error) {
    return FAIL(error, ERROR_DENIED,
                "no permission to read the store %s; run with sudo, or join its group (everprof, "
                "for the system's store)",
                path);
}

/* 0 if the file is not a sound one. */
static uint64_t read_format(int format_fd) {
    g_autofree char *text = format_fd >= 0 ? fd_read_all(format_fd, 64, NULL) : NULL;
    guint64 format = 0;
    if (text && g_str_has_prefix(text, FORMAT_PREFIX))
        g_ascii_string_to_unsigned(g_strchomp(text) + strlen(FORMAT_PREFIX), 10, 1, G_MAXUINT32,
                                   &format, NULL);
    return format;
}

bool layout_check(int fd, const char *path, GError **error) {
    auto_fd int format_fd = file_open_regular(fd, STORE_FORMAT_FILE);
    if (format_fd < 0 && errno == EACCES)
        return fail_denied(path, error);
    if (format_fd < 0 && errno != ENOENT && errno != EISDIR)
        return FAIL_ERRNO(error, "cannot read %s/" STORE_FORMAT_FILE, path);

    uint64_t format = read_format(format_fd);
    if (format == 0) {
        const char *what = has(fd, EPOCH_MANIFEST) ? "one epoch of a store"
                           : layout_is_blank(fd)   ? "an empty folder"
                           : has(fd, STORE_EPOCHS) ? "a folder with no sound `format` file"
                                                   : "a folder of other files";
        return FAIL(error, ERROR_FAILED, "%s is %s, not a store; " EXPECTED, path, what);
    }
    if (format <= STORE_FORMAT)
        return true;
    fail_newer(error, "format", format);
    g_prefix_error(error, "the store %s ", path);
    return false;
}

static char *describe_file(const char *path) {
    auto_fd int fd = file_open_regular(AT_FDCWD, path);
    uint8_t head[8] = {0};
    ssize_t size = fd >= 0 ? read(fd, head, sizeof head) : -1;
    if (size <= 0)
        return g_strdup(size == 0 ? "an empty file" : "no folder");
    if (memcmp(head, BLOCK_MAGIC, 3) == 0 && head[3] == BLOCK_ARCHIVE)
        return g_strdup("an archive");
    if (block_describe(head))
        return g_strconcat(block_describe(head), " from inside a store", NULL);
    return g_strdup(memcmp(head, "\177ELF", 4) == 0         ? "a program or library"
                    : memcmp(head, "PERFILE2", 8) == 0      ? "a file of perf's"
                    : memchr(head, 0, (size_t)size) == NULL ? "a text file"
                                                            : "a file");
}

int layout_open(const char *path, GError **error) {
    auto_fd int fd = folder_open(AT_FDCWD, path);
    if (fd >= 0)
        return layout_check(fd, path, error) ? g_steal_fd(&fd) : -1;

    if (errno == ENOTDIR) {
        g_autofree char *what = describe_file(path);
        error_set(error, ERROR_FAILED, "%s is %s, not a store; " EXPECTED, path, what);
    } else if (errno == ENOENT) {
        error_set(error, ERROR_NOT_FOUND,
                  "there is no store at %s; start everprofd, make one with `everprof record`, or "
                  "name another%s",
                  path, wording(" with --store", ""));
    } else if (errno == EACCES) {
        fail_denied(path, error);
    } else {
        error_set_errno(error, "cannot open the store %s", path);
    }
    return -1;
}

bool layout_is_blank(int fd) {
    g_autoptr(GPtrArray) names = folder_list(fd, ".", NULL);
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        if (g_strv_contains(folders, name)) {
            g_autoptr(GPtrArray) inside = folder_list(fd, name, NULL);
            if (!inside || inside->len > 0)
                return false;
        } else if (!g_str_equal(name, "lost+found") && !g_str_equal(name, STORE_LOCK_FILE) &&
                   !g_str_has_prefix(name, TEMPORARY_PREFIX)) {
            return false;
        }
    }
    return names != NULL;
}

bool layout_create(int fd, GError **error) {
    for (const char *const *name = folders; *name; name++) {
        auto_fd int folder_fd = folder_ensure(fd, *name, STORE_FOLDER_MODE, error);
        if (folder_fd < 0)
            return false;
    }
    static const char text[] = FORMAT_PREFIX G_STRINGIFY(STORE_FORMAT) "\n";
    auto_fd int format_fd = file_open_regular(fd, STORE_FORMAT_FILE);
    return read_format(format_fd) >= STORE_FORMAT ||
           file_publish(fd, STORE_FORMAT_FILE, text, strlen(text), STORE_FILE_MODE, error);
}

int layout_lock(int fd, const char *path, GError **error) {
    /* Only its owner can open the file, so that a reader of the store cannot hold the lock. */
    auto_fd int lock_fd =
        openat(fd, STORE_LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock_fd >= 0 && flock(lock_fd, LOCK_EX | LOCK_NB) == 0)
        return g_steal_fd(&lock_fd);
    if (errno == EWOULDBLOCK)
        error_set(error, ERROR_BUSY,
                  "another everprofd is writing to the store %s; end it with `everprof shutdown`, "
                  "or name another store with --store",
                  path);
    else
        error_set_errno(error, "cannot write to the store %s", path);
    return -1;
}

bool layout_mark_recording(int fd, GError **error) {
    return file_publish(fd, STORE_RECORDING_FILE, "", 0, STORE_FILE_MODE, error);
}

bool layout_is_recording(int fd) {
    return layout_check(fd, ".", NULL) && has(fd, STORE_RECORDING_FILE);
}

char *layout_epoch_name(uint64_t first_sequence, int64_t start_ns) {
    time_t start = start_ns / (int64_t)NS_PER_SECOND;
    struct tm utc;
    char when[32];
    strftime(when, sizeof when, "%Y%m%dT%H%M%SZ", gmtime_r(&start, &utc));
    return g_strdup_printf("%012" G_GUINT64_FORMAT "-%s", first_sequence, when);
}

uint64_t layout_block_bytes(int fd) {
    struct statvfs status;
    return fstatvfs(fd, &status) == 0 ? CLAMP(status.f_frsize, 4 * KIB, 64 * KIB) : 4 * KIB;
}

bool layout_remove(int folder_fd, const char *name, GError **error) {
    static const char doomed[] = TEMPORARY_PREFIX "removed";
    return tree_remove(folder_fd, doomed, error) &&
           (renameat(folder_fd, name, folder_fd, doomed) == 0 ||
            FAIL_ERRNO(error, "cannot remove %s", name)) &&
           tree_remove(folder_fd, doomed, error);
}
