#include "lib/store/writer.h"

#include <sys/random.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/lasting.h"
#include "lib/format/layout.h"
#include "lib/store/journal_file.h"
#include "lib/store/reader.h"
#include "lib/store/seal.h"
#include "lib/store/store_lock.h"

#define OTHER_FILES 4 /* the journal, and the epoch's folder, manifest and stacks */

struct StoreWriter {
    StoreLock lock;
    JournalFile journal;
    uint8_t run[16];
    uint64_t next_sequence;
    uint64_t unrecorded_lost; /* for the next slice */
    LastingWaits *lasting;    /* those that go on after the journal's last record; or NULL */
    WriterRepairs repairs;
    uint64_t room_bytes, block_bytes;
    GHashTable *sampled; /* the ids of the journal's images that will get a file */
    /* A sync failed, after which the kernel may call pages clean that never reached the disk; or a
     * file of the journal was given up unsynced. Only writing it all anew makes it durable. */
    bool journal_suspect;
    GPtrArray *warnings;
};

static bool blame(const StoreWriter *writer, GError **error) {
    g_prefix_error(error, "%s: ", writer->lock.path);
    return false;
}

/* Names count too, so that a damaged epoch or an empty file of the journal keeps its place. */
static bool pass_last_sequence(StoreWriter *writer, const Store *store, GError **error) {
    uint64_t last = 0;
    for (guint i = 0; i < store->parts->len; i++)
        last = MAX(last, part_summary(store->parts->pdata[i])->last_sequence);

    static const char *const folders[] = {STORE_EPOCHS, STORE_JOURNAL};
    for (size_t f = 0; f < G_N_ELEMENTS(folders); f++) {
        g_autoptr(GPtrArray) names = folder_list(store->fd, folders[f], error);
        if (!names)
            return blame(writer, error);
        for (guint i = 0; i < names->len; i++)
            last = MAX(last, g_ascii_strtoull(names->pdata[i], NULL, 10));
    }
    writer->next_sequence = MAX(writer->next_sequence, last + 1);
    return true;
}

/* Whatever was copied into the store, new slices are numbered after it. */
static Store *open_store(StoreWriter *writer, GError **error) {
    g_autoptr(Store) store = store_open_fd(writer->lock.fd, writer->lock.path, error);
    return store && pass_last_sequence(writer, store, error) ? g_steal_pointer(&store) : NULL;
}

StoreWriter *store_writer_open(int fd, const char *path, GError **error) {
    g_autoptr(StoreWriter) writer = g_new(StoreWriter, 1);
    *writer = (StoreWriter){
        .journal = {.store_fd = fd, .fd = -1},
        .room_bytes = UINT64_MAX,
        .block_bytes = layout_block_bytes(fd),
        .sampled = g_hash_table_new_full(image_id_hash, image_id_equal, g_free, NULL),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    if (!store_lock_begin(&writer->lock, fd, path, error))
        return NULL;
    if (getrandom(writer->run, sizeof writer->run, 0) != sizeof writer->run) {
        error_set_errno(error, "cannot get random bytes");
        return NULL;
    }
    g_autoptr(Store) store = open_store(writer, error);
    return store ? g_steal_pointer(&writer) : NULL;
}

void store_writer_free(StoreWriter *writer) {
    if (!writer)
        return;
    journal_file_close(&writer->journal);
    store_lock_end(&writer->lock);
    lasting_waits_free(writer->lasting);
    g_ptr_array_unref(writer->warnings);
    g_hash_table_unref(writer->sampled);
    g_free(writer);
}

static bool repair_journal(StoreWriter *writer, GError **error) {
    JournalFile *journal = &writer->journal;
    uint64_t samples = journal->samples, lost = journal->lost, bytes = journal->bytes;
    bool repaired =
        journal_file_repair(journal, writer->run, &writer->repairs.journal_put_back, error);
    if (journal->bytes != bytes || bytes == 0)
        g_clear_pointer(&writer->lasting, lasting_waits_free);
    samples -= MIN(journal->samples, samples);
    writer->repairs.lost += samples;
    writer->unrecorded_lost += samples + lost - MIN(journal->lost, lost);
    return repaired || blame(writer, error);
}

bool store_writer_repair(StoreWriter *writer, GError **error) {
    return store_lock_renew(&writer->lock, &writer->repairs.moved, error) &&
           repair_journal(writer, error);
}

WriterRepairs store_writer_take_repairs(StoreWriter *writer) {
    WriterRepairs repairs = writer->repairs;
    writer->repairs = (WriterRepairs){0};
    return repairs;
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
    uint64_t files = g_hash_table_size(writer->sampled) + OTHER_FILES + (manifest->waits_size > 0);
    return 3 * (writer->journal.bytes + record_bytes) + files * writer->block_bytes <=
           writer->room_bytes;
}

static GString *encode_waits(const StoreWriter *writer, JournalRecord *waits,
                             LastingWaits **after) {
    Slice *slice = manifest_slice(waits->manifest, 0);
    memcpy(slice->run, writer->run, sizeof slice->run);
    slice->sequence = writer->next_sequence;
    return lasting_waits_encode(waits, writer->lasting, after);
}

bool store_writer_append(StoreWriter *writer, JournalRecord *record, GError **error) {
    if (!repair_journal(writer, error))
        return false;
    JournalFile *journal = &writer->journal;
    Slice *slice = manifest_slice(record->manifest, 0);
    memcpy(slice->run, writer->run, sizeof slice->run);
    slice->sequence = writer->next_sequence;
    slice->lost += writer->unrecorded_lost;
    g_autoptr(LastingWaits) lasting = NULL;
    g_autoptr(GString) waits = record->waits ? encode_waits(writer, record->waits, &lasting) : NULL;
    g_autoptr(GString) bytes = journal_record_encode_with(record, waits);
    slice->lost -= writer->unrecorded_lost;
    if (journal->bytes == 0)
        g_hash_table_remove_all(writer->sampled);
    if (!has_room(writer, record->manifest, bytes->len))
        return FAIL(error, ERROR_OVER_QUOTA,
                    "%s has no room for samples; raise max-size, or forget a saved range",
                    writer->lock.path);
    bool had_records = journal->bytes > 0;
    if (!journal_file_append(journal, writer->next_sequence, bytes, error)) {
        writer->journal_suspect |= had_records && journal->fd < 0;
        return blame(writer, error);
    }
    lasting_waits_free(writer->lasting);
    writer->lasting = g_steal_pointer(&lasting);
    writer->next_sequence++;
    journal->samples += journal_record_samples(record);
    journal->lost += slice->lost + writer->unrecorded_lost;
    writer->unrecorded_lost = 0;
    return true;
}

void store_writer_count_lost(StoreWriter *writer, uint64_t samples) {
    writer->unrecorded_lost += samples;
}

bool store_writer_sync(StoreWriter *writer, GError **error) {
    if (writer->journal_suspect)
        return store_writer_seal(writer, error);
    if (!repair_journal(writer, error))
        return false;
    writer->journal_suspect = !journal_file_sync(&writer->journal, error);
    return !writer->journal_suspect || blame(writer, error);
}

static bool journal_remove(StoreWriter *writer, GError **error) {
    journal_file_close(&writer->journal);
    writer->journal_suspect = false;
    auto_fd int folder_fd = folder_open(writer->lock.fd, STORE_JOURNAL);
    g_autoptr(GPtrArray) names = folder_list(writer->lock.fd, STORE_JOURNAL, error);
    for (guint i = 0; names && i < names->len; i++)
        if (!tree_remove(folder_fd, names->pdata[i], error))
            return false;
    return names != NULL;
}

/* An epoch's sequence numbers rise. Records of another store may repeat them, and then get an epoch
 * of their own. */
static bool seal_records(StoreWriter *writer, const Store *store, GError **error) {
    g_autoptr(GPtrArray) epochs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    uint64_t previous = 0;
    for (guint i = 0, repeats = 0; i < store->parts->len; i++) {
        Part *part = store->parts->pdata[i];
        if (part_epoch_name(part))
            continue;
        repeats = epochs->len && part_summary(part)->first_sequence == previous ? repeats + 1 : 0;
        previous = part_summary(part)->first_sequence;
        if (repeats == epochs->len)
            g_ptr_array_add(epochs, g_ptr_array_new());
        g_ptr_array_add(epochs->pdata[repeats], part);
    }
    for (guint i = 0; i < epochs->len; i++) {
        const GPtrArray *records = epochs->pdata[i];
        if (!epoch_seal(store->epochs_fd, (Part *const *)records->pdata, records->len,
                        writer->warnings, error))
            return false;
    }
    return true;
}

bool store_writer_seal(StoreWriter *writer, GError **error) {
    g_autoptr(Store) store = repair_journal(writer, error) ? open_store(writer, error) : NULL;
    if (!store)
        return false;
    if (store->journal_fds->len == 0)
        return true;
    g_ptr_array_extend_and_steal(writer->warnings, g_steal_pointer(&store->warnings));
    bool sealed = seal_records(writer, store, error) &&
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
    return writer->journal.bytes;
}
