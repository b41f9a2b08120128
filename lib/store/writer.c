#include "lib/store/writer.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/store/layout.h"
#include "lib/store/reader.h"
#include "lib/store/seal.h"

#define OTHER_FILES 4 /* the journal, and the epoch's folder, manifest and stacks */

struct StoreWriter {
    int fd, lock_fd, journal_folder_fd;
    int journal_fd; /* -1 until the first append after a seal */
    char *path;
    uint8_t run[16];
    uint64_t next_sequence;
    uint64_t journal_bytes;
    uint64_t room_bytes, block_bytes;
    GHashTable *sampled; /* the ids of the journal's images that will get a file */
    /* A sync failed, after which the kernel may call pages clean that never reached the disk; or a
     * file of the journal was given up unsynced. Only writing it all anew makes it durable. */
    bool journal_suspect;
    GPtrArray *warnings;
};

static bool blame(const StoreWriter *writer, GError **error) {
    g_prefix_error(error, "%s: ", writer->path);
    return false;
}

/* Names count too, so that a damaged epoch or an empty file of the journal is never overwritten. */
static bool find_next_sequence(StoreWriter *writer, GError **error) {
    g_autoptr(Store) store = store_open_fd(writer->fd, writer->path, error);
    if (!store)
        return false;
    uint64_t last = 0;
    for (guint i = 0; i < store->parts->len; i++)
        last = MAX(last, part_summary(store->parts->pdata[i])->last_sequence);

    static const char *const folders[] = {STORE_EPOCHS, STORE_JOURNAL};
    for (size_t f = 0; f < G_N_ELEMENTS(folders); f++) {
        g_autoptr(GPtrArray) names = folder_list(writer->fd, folders[f], error);
        if (!names)
            return blame(writer, error);
        for (guint i = 0; i < names->len; i++)
            last = MAX(last, g_ascii_strtoull(names->pdata[i], NULL, 10));
    }
    writer->next_sequence = last + 1;
    return true;
}

StoreWriter *store_writer_open(int fd, const char *path, GError **error) {
    if (!layout_is_blank(fd) && !layout_check(fd, path, error))
        return NULL;
    g_autoptr(StoreWriter) writer = g_new(StoreWriter, 1);
    *writer = (StoreWriter){
        .fd = fd,
        .lock_fd = layout_lock(fd, path, error),
        .journal_folder_fd = -1,
        .journal_fd = -1,
        .path = g_strdup(path),
        .room_bytes = UINT64_MAX,
        .block_bytes = layout_block_bytes(fd),
        .sampled = g_hash_table_new_full(image_id_hash, image_id_equal, g_free, NULL),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    if (writer->lock_fd < 0)
        return NULL;
    if (getrandom(writer->run, sizeof writer->run, 0) != sizeof writer->run) {
        error_set_errno(error, "cannot get random bytes");
        return NULL;
    }
    if (layout_create(fd, error))
        writer->journal_folder_fd = folder_ensure(fd, STORE_JOURNAL, STORE_FOLDER_MODE, error);
    if (writer->journal_folder_fd < 0) {
        blame(writer, error);
        return NULL;
    }
    return find_next_sequence(writer, error) ? g_steal_pointer(&writer) : NULL;
}

void store_writer_free(StoreWriter *writer) {
    if (!writer)
        return;
    fd_clear(&writer->journal_fd);
    fd_clear(&writer->journal_folder_fd);
    fd_clear(&writer->lock_fd);
    g_ptr_array_unref(writer->warnings);
    g_hash_table_unref(writer->sampled);
    g_free(writer->path);
    g_free(writer);
}

static bool journal_create(StoreWriter *writer, GError **error) {
    g_autofree char *name = g_strdup_printf("%012" G_GUINT64_FORMAT, writer->next_sequence);
    writer->journal_fd =
        openat(writer->journal_folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC,
               STORE_FILE_MODE);
    writer->journal_bytes = 0;
    return writer->journal_fd >= 0 || FAIL_ERRNO(error, "cannot create the journal");
}

void store_writer_set_room(StoreWriter *writer, uint64_t bytes) {
    writer->room_bytes = bytes;
}

/* An epoch is as a rule smaller than its journal, but for the last block of each file. */
static bool has_room(StoreWriter *writer, const Manifest *manifest, size_t record_bytes) {
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        const ImageEntry *image = manifest_image(manifest, i);
        if (image->samples > 0 && !g_hash_table_contains(writer->sampled, &image->id))
            g_hash_table_add(writer->sampled, g_memdup2(&image->id, sizeof image->id));
    }
    uint64_t files = g_hash_table_size(writer->sampled) + OTHER_FILES;
    return 3 * (writer->journal_bytes + record_bytes) + files * writer->block_bytes <=
           writer->room_bytes;
}

bool store_writer_append(StoreWriter *writer, Record *record, GError **error) {
    Slice *slice = manifest_slice(record->manifest, 0);
    memcpy(slice->run, writer->run, sizeof slice->run);
    slice->sequence = writer->next_sequence;
    g_autoptr(GString) bytes = record_encode(record);
    if (writer->journal_bytes == 0)
        g_hash_table_remove_all(writer->sampled);
    if (!has_room(writer, record->manifest, bytes->len))
        return FAIL(error, ERROR_OVER_QUOTA,
                    "%s has no room for samples; raise max-size, or forget a saved range",
                    writer->path);
    if (writer->journal_fd < 0 && !journal_create(writer, error))
        return blame(writer, error);
    if (fd_write_all(writer->journal_fd, bytes->str, bytes->len)) {
        writer->next_sequence++;
        writer->journal_bytes += bytes->len;
        return true;
    }

    error_set_errno(error, "cannot write the journal");
    /* Readers pass over half a record only at the end of a file. */
    if (ftruncate(writer->journal_fd, (off_t)writer->journal_bytes) < 0) {
        fd_clear(&writer->journal_fd);
        writer->next_sequence++;
        writer->journal_suspect = true;
    }
    return blame(writer, error);
}

bool store_writer_sync(StoreWriter *writer, GError **error) {
    if (writer->journal_suspect)
        return store_writer_seal(writer, error);
    if (writer->journal_fd < 0 ||
        (fdatasync(writer->journal_fd) == 0 && fsync(writer->journal_folder_fd) == 0))
        return true;
    writer->journal_suspect = true;
    error_set_errno(error, "cannot sync the journal");
    return blame(writer, error);
}

static bool journal_remove(StoreWriter *writer, GError **error) {
    if (writer->journal_fd >= 0 && writer->journal_bytes == 0)
        writer->next_sequence++; /* its name is taken, should the removal fail */
    fd_clear(&writer->journal_fd);
    writer->journal_bytes = 0;
    writer->journal_suspect = false;
    g_autoptr(GPtrArray) names = folder_list(writer->fd, STORE_JOURNAL, error);
    for (guint i = 0; names && i < names->len; i++)
        if (!tree_remove(writer->journal_folder_fd, names->pdata[i], error))
            return false;
    return names != NULL;
}

bool store_writer_seal(StoreWriter *writer, GError **error) {
    g_autoptr(Store) store = store_open_fd(writer->fd, writer->path, error);
    if (!store)
        return false;
    if (store->journal_fds->len == 0)
        return true;

    g_autoptr(GPtrArray) records = g_ptr_array_new();
    for (guint i = 0; i < store->parts->len; i++)
        if (!part_epoch_name(store->parts->pdata[i]))
            g_ptr_array_add(records, store->parts->pdata[i]);
    g_ptr_array_extend_and_steal(writer->warnings, g_steal_pointer(&store->warnings));

    bool sealed = epoch_seal(store->epochs_fd, (Part *const *)records->pdata, records->len,
                             writer->warnings, error) &&
                  (fsync(store->epochs_fd) == 0 || FAIL_ERRNO(error, "cannot sync the epochs")) &&
                  journal_remove(writer, error);
    return sealed || blame(writer, error);
}

GPtrArray *store_writer_take_warnings(StoreWriter *writer) {
    GPtrArray *warnings = writer->warnings;
    writer->warnings = g_ptr_array_new_with_free_func(g_free);
    return warnings;
}

uint64_t store_writer_journal_bytes(const StoreWriter *writer) {
    return writer->journal_bytes;
}
