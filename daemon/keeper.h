/* The thread that writes the store, so that draining never waits for the disk. It appends slices,
 * seals the epoch by time and size, and applies retention. Calls return at once and take effect in
 * order. Slices and syncs do not wait for a fold to end.
 *
 * Slices that cannot be written wait in memory, and are tried again with the next. Past the cap the
 * oldest are dropped, and their samples counted as lost.
 *
 * Before it writes, it makes again whatever has been removed from the store, or the store itself.
 */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/config.h"
#include "daemon/mender.h"
#include "lib/store/retention.h"
#include "lib/symbols/index.h"

#define KEEPER_BACKLOG_MAX_BYTES (32 * MIB)

typedef struct {
    uint64_t rotate_ns, rotate_bytes;
    RetentionLimits limits;
} KeeperSettings;

KeeperSettings keeper_settings(const Config *config);

typedef struct {
    enum {
        KEEPER_SYNC,
        KEEPER_SEAL,
        KEEPER_SAVE,
        KEEPER_FORGET,
        KEEPER_RESET,
        KEEPER_CONFIGURE,
    } action;
    const char *name; /* of a saved range; lasts until the request is done */
    SavedRange range;
    KeeperSettings settings;
} KeeperRequest;

/* Called from the event loop; `error` is NULL on success. */
typedef void KeeperDone(const GError *error, void *data);

typedef struct {
    RetentionStatus store;
    uint64_t lost; /* with those that were removed */
    MenderStatus mended;
    char *problem; /* why the last write failed, or NULL; the caller frees it */
} KeeperStatus;

typedef struct Keeper Keeper;

/* Takes the writer, and begins by sealing what an earlier daemon left. */
Keeper *keeper_new(sd_event *loop, const Config *config, int store_fd, StoreWriter *writer);
/* They are called from the event loop, before any request that was served later is done. */
void keeper_set_handlers(Keeper *keeper, MenderHandlers handlers);
/* Waits for what was asked, calls what is left to call, and releases the store. */
void keeper_free(Keeper *keeper);

void keeper_append(Keeper *keeper, Record *record); /* takes it */
/* Takes the index, and saves it before the next slice. */
void keeper_save_index(Keeper *keeper, const ImageId *id, SymbolIndex *index, uid_t user);
void keeper_request(Keeper *keeper, KeeperRequest request, KeeperDone *done, void *data);
KeeperStatus keeper_status(Keeper *keeper);
