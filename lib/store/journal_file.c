#include "lib/store/journal_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"
#include "lib/store/journal.h"

#define OPEN_FLAGS (O_RDWR | O_APPEND | O_CLOEXEC)

static bool create(JournalFile *file, uint64_t sequence, GError **error) {
    auto_fd int folder_fd = folder_open(file->store_fd, STORE_JOURNAL);
    if (folder_fd < 0)
        return FAIL_ERRNO(error, "cannot create the journal");
    g_autofree char *number = g_strdup_printf("%012" G_GUINT64_FORMAT, sequence);
    g_free(file->name);
    file->name = folder_unused_name(folder_fd, number, "");
    file->fd = openat(folder_fd, file->name, OPEN_FLAGS | O_CREAT | O_EXCL, STORE_FILE_MODE);
    return file->fd >= 0 || FAIL_ERRNO(error, "cannot create the journal");
}

bool journal_file_append(JournalFile *file, uint64_t sequence, const GString *record,
                         GError **error) {
    if (file->fd < 0 && !create(file, sequence, error))
        return false;
    if (fd_write_all(file->fd, record->str, record->len)) {
        file->bytes += record->len;
        return true;
    }
    error_set_errno(error, "cannot write the journal");
    /* Readers skip half a journal record only at the end of a file. */
    if (ftruncate(file->fd, (off_t)file->bytes) < 0)
        journal_file_close(file);
    return false;
}

bool journal_file_sync(const JournalFile *file, GError **error) {
    if (file->fd < 0)
        return true;
    auto_fd int folder_fd = folder_open(file->store_fd, STORE_JOURNAL);
    return (folder_fd >= 0 && fdatasync(file->fd) == 0 && fsync(folder_fd) == 0) ||
           FAIL_ERRNO(error, "cannot sync the journal");
}

void journal_file_close(JournalFile *file) {
    fd_clear(&file->fd);
    g_free(file->name);
    *file = (JournalFile){.store_fd = file->store_fd, .fd = -1};
}

/* Also cuts off whatever follows the last whole record, so that appending can go on. */
static bool count_what_is_left(JournalFile *file, const uint8_t run[16], GError **error) {
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func((GDestroyNotify)part_free);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    if (!journal_scan(file->fd, STORE_JOURNAL, records, warnings, error))
        return false;
    uint64_t bytes = records->len ? part_body(records->pdata[records->len - 1]).end : 0;
    if (ftruncate(file->fd, (off_t)bytes) < 0)
        return FAIL_ERRNO(error, "cannot write the journal");
    file->bytes = bytes;
    file->samples = file->lost = 0;
    for (guint i = 0; i < records->len; i++) {
        g_autoptr(Manifest) manifest = part_read_manifest(records->pdata[i], NULL);
        if (!manifest || memcmp(manifest_slice(manifest, 0)->run, run, 16) != 0)
            continue;
        file->samples += part_summary(records->pdata[i])->samples;
        file->lost += part_summary(records->pdata[i])->lost;
    }
    return true;
}

/* A file that has taken its name stays: readers take each slice once. */
static bool copy_into_journal(JournalFile *file, GError **error) {
    auto_fd int folder_fd = folder_ensure(file->store_fd, STORE_JOURNAL, STORE_FOLDER_MODE, error);
    g_auto(PendingFile) copy = PENDING_FILE_INIT;
    if (folder_fd < 0 || !pending_file_create(&copy, folder_fd, STORE_FILE_MODE, error))
        return false;
    for (off_t at = 0; (uint64_t)at < file->bytes;)
        if (TEMP_FAILURE_RETRY(sendfile(copy.fd, file->fd, &at, file->bytes - (uint64_t)at)) <= 0)
            return FAIL_ERRNO(error, "cannot write the journal again");
    auto_fd int fd = openat(folder_fd, copy.name, OPEN_FLAGS);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot write the journal again");
    g_autofree char *number = g_strndup(file->name, strspn(file->name, G_CSET_DIGITS));
    g_autofree char *name = folder_unused_name(folder_fd, number, "");
    if (!pending_file_publish(&copy, name, error))
        return false;
    fd_clear(&file->fd);
    g_free(file->name);
    file->fd = g_steal_fd(&fd);
    file->name = g_steal_pointer(&name);
    return true;
}

bool journal_file_repair(JournalFile *file, const uint8_t run[16], bool *put_back, GError **error) {
    if (file->fd < 0)
        return true;
    off_t size = lseek(file->fd, 0, SEEK_END);
    if ((uint64_t)size != file->bytes && !count_what_is_left(file, run, error))
        return false;
    g_autofree char *path = g_build_filename(STORE_JOURNAL, file->name, NULL);
    if (fd_is_at(file->fd, file->store_fd, path))
        return true;
    if (!copy_into_journal(file, error))
        return false;
    *put_back = true;
    return true;
}
