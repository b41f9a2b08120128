/* Finds what others have removed from the store, makes again what the writer can, and passes on the
 * rest. The keeper's thread calls it, but for the last two functions. */
#pragma once

#include "lib/store/census.h"
#include "lib/store/writer.h"

typedef struct Mender Mender;

/* Writes to the eventfd `news_fd` when mender_tell() has something to tell. */
Mender *mender_new(int store_fd, bool wants_unwind_data, int news_fd);
void mender_free(Mender *mender);

/* Fails as store_writer_mend() does. `history` is the store as it was last measured, or NULL; sets
 * `*is_outdated` if it should be measured anew. */
bool mender_mend(Mender *mender, StoreWriter *writer, const Store *history, bool *is_outdated,
                 GError **error);
/* For each slice that was stored, and then once for them all. */
void mender_check_slice(Mender *mender, const Manifest *manifest);
void mender_finish_checks(Mender *mender);
/* For when the limits have changed: names that are missing are asked for again. */
void mender_ask_again(Mender *mender);

typedef struct {
    void (*moved)(void *data); /* the store's descriptor is now that of another folder */
    void (*missing)(const MissingNames *image, void *data);
    void *data;
} MenderHandlers;

/* Calls them for what has been found since the last call. Either may be NULL. */
void mender_tell(Mender *mender, const MenderHandlers *handlers);

typedef struct {
    uint64_t removed; /* samples */
    bool has_moved, has_put_back_journal, has_lost_names;
} MenderStatus;

MenderStatus mender_status(Mender *mender);
