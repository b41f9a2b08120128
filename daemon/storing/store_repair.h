/* Finds what others have removed from the store. It restores what the writer can, and reports
 * the rest to the collector. The last two functions are for the main thread, and the others for
 * the store's thread. */
#pragma once

#include "lib/store/missing_files.h"
#include "lib/store/writer.h"

typedef struct StoreRepair StoreRepair;

/* Writes to the eventfd `news_fd` when store_repair_tell() has something to tell. */
StoreRepair *store_repair_new(int store_fd, bool wants_unwind_data, int news_fd);
void store_repair_free(StoreRepair *repair);

/* Fails as store_writer_repair() does. `history` is the store as it was last measured, or NULL;
 * sets
 * `*is_outdated` if it should be measured anew. */
bool store_repair_run(StoreRepair *repair, StoreWriter *writer, const Store *history,
                      bool *is_outdated, GError **error);
/* For each slice that was stored, and then once for them all. */
void store_repair_check_slice(StoreRepair *repair, const Manifest *manifest);
void store_repair_finish_checks(StoreRepair *repair);
/* For when the limits have changed: names that are missing are asked for again. */
void store_repair_ask_again(StoreRepair *repair);

typedef struct {
    void (*moved)(void *data); /* the store's descriptor is now that of another folder */
    void (*missing)(const MissingNames *image, void *data);
    void *data;
} RepairHandlers;

/* Calls them for what has been found since the last call. Either may be NULL. */
void store_repair_tell(StoreRepair *repair, const RepairHandlers *handlers);

typedef struct {
    uint64_t removed; /* samples */
    bool has_moved, has_put_back_journal, has_lost_names;
} RepairStatus;

RepairStatus store_repair_status(StoreRepair *repair);
