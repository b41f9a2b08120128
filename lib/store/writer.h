/* The one writer of a store. It appends slices to the journal and seals the journal into epochs.
 *
 * Every call may wait for the disk. A failed call loses nothing that was written before, and may be
 * repeated. Freeing the writer seals nothing: the next one does that. */
#pragma once

#include "lib/format/journal_record.h"

typedef struct StoreWriter StoreWriter;

/* Takes the store's lock (ERROR_BUSY if it is held). An empty folder becomes a store; any other
 * that is not one is refused untouched. `fd` is borrowed for the writer's life. */
StoreWriter *store_writer_open(int fd, const char *path, GError **error);
void store_writer_free(StoreWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StoreWriter, store_writer_free)

/* Recovers from the deletion, move or replacement of the store or of parts of it. See store_lock.h,
 * also for the errors. Every call that writes repairs the journal by itself. */
bool store_writer_repair(StoreWriter *writer, GError **error);

typedef struct {
    bool moved; /* the descriptor is now that of another folder */
    bool journal_put_back;
    uint64_t lost; /* samples that were cut from the journal; the next slice counts them as lost */
} WriterRepairs;

/* What has been repaired since the last call. */
WriterRepairs store_writer_take_repairs(StoreWriter *writer);

/* Caps the journal together with the epoch that it will become. Past that, appending fails with
 * ERROR_OVER_QUOTA. At first there is no cap. */
void store_writer_set_room(StoreWriter *writer, uint64_t bytes);

/* Visible to readers on return, and durable after the next sync or seal. */
bool store_writer_append(StoreWriter *writer, JournalRecord *record, GError **error);
/* Adds to the lost samples of the next slice. */
void store_writer_count_lost(StoreWriter *writer, uint64_t samples);
bool store_writer_sync(StoreWriter *writer, GError **error);
/* Also seals what an earlier writer left. Does nothing if the journal is empty. */
bool store_writer_seal(StoreWriter *writer, GError **error);

/* What sealing had to leave out as damaged since the last call: an array of messages. */
GPtrArray *store_writer_take_warnings(StoreWriter *writer);
uint64_t store_writer_journal_bytes(const StoreWriter *writer);
