/* The one writer of a store. It appends slices to the journal and seals the journal into epochs.
 *
 * Every call may wait for the disk. A failed call loses nothing that was written before, and may be
 * repeated. Freeing the writer seals nothing: the next one does that. */
#pragma once

#include "lib/store/record.h"

typedef struct StoreWriter StoreWriter;

/* Takes the store's lock (ERROR_BUSY if it is held). An empty folder becomes a store; any other
 * that is not one is refused untouched. `fd` is borrowed for the writer's life. */
StoreWriter *store_writer_open(int fd, const char *path, GError **error);
void store_writer_free(StoreWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StoreWriter, store_writer_free)

/* Caps the journal together with the epoch that it will become. Past that, appending fails with
 * ERROR_OVER_QUOTA. At first there is no cap. */
void store_writer_set_room(StoreWriter *writer, uint64_t bytes);

/* Visible to readers on return, and durable after the next sync or seal. */
bool store_writer_append(StoreWriter *writer, Record *record, GError **error);
bool store_writer_sync(StoreWriter *writer, GError **error);
/* Also seals what an earlier writer left. Does nothing if the journal is empty. */
bool store_writer_seal(StoreWriter *writer, GError **error);

/* What sealing had to leave out as damaged since the last call: an array of messages. */
GPtrArray *store_writer_take_warnings(StoreWriter *writer);
uint64_t store_writer_journal_bytes(const StoreWriter *writer);
