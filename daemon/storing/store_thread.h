/* The thread that writes the store, so that draining never waits for the disk. It appends slices,
 * seals the epoch by time and size, and applies retention. Calls return at once and take effect in
 * order. Slices and syncs do not wait for thinning to end.
 *
 * Slices that cannot be written wait in memory, and are tried again with the next. Past the cap the
 * oldest are dropped, and their samples counted as lost.
 *
 * Before it writes, it makes again whatever has been removed from the store, or the store itself.
 */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/config/config.h"
#include "daemon/storing/store_repair.h"
#include "daemon/tracking/held_images.h"
#include "lib/retention/retention.h"
#include "lib/symbols/index.h"

#define STORE_THREAD_BACKLOG_MAX_BYTES (32 * MIB)

typedef struct {
    uint64_t rotate_ns, rotate_bytes;
    RetentionLimits limits;
} StoreThreadSettings;

StoreThreadSettings store_thread_settings(const Config *config);

typedef struct {
    enum {
        STORE_THREAD_SYNC,
        STORE_THREAD_SEAL,
        STORE_THREAD_SAVE,
        STORE_THREAD_FORGET,
        STORE_THREAD_RESET,
        STORE_THREAD_CONFIGURE,
    } action;
    const char *name; /* of a saved range; lasts until the request is done */
    SavedRange range;
    StoreThreadSettings settings;
} StoreThreadRequest;

/* Called from the event loop; `error` is NULL on success. */
typedef void StoreThreadDone(const GError *error, void *data);

typedef struct {
    RetentionStatus store;
    uint64_t lost; /* with those that were removed */
    RepairStatus repairs;
    char *problem; /* why the last write failed, or NULL; the caller frees it */
} StoreThreadStatus;

typedef struct StoreThread StoreThread;

/* Takes the writer, and begins by sealing what an earlier daemon left. */
StoreThread *store_thread_new(sd_event *loop, const Config *config, int store_fd,
                              StoreWriter *writer, HeldImages *held_images);
/* They are called from the event loop, before any request that was served later is done. */
void store_thread_set_handlers(StoreThread *self, RepairHandlers handlers);
/* Waits for what was asked, calls what is left to call, and releases the store. */
void store_thread_free(StoreThread *self);

void store_thread_append(StoreThread *self, JournalRecord *record); /* takes it */
/* Takes the index, and saves it before the next slice. */
void store_thread_save_index(StoreThread *self, const ImageId *id, SymbolIndex *index, uid_t user);
void store_thread_request(StoreThread *self, StoreThreadRequest request, StoreThreadDone *done,
                          void *data);
StoreThreadStatus store_thread_status(StoreThread *self);
