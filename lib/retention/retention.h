/* Keeps a store within its limits. It appends and seals through the store's writer, thins and
 * removes as plan.h decides, and sets the image quota. The store's allocated blocks stay under the
 * cap at every moment, unfinished files included, unless it was over the cap to begin with.
 *
 * `now_ns` is what the slices' times are compared with. Every call may wait for the disk, and those
 * that seal may thin hours of history. Only the writer's thread may call. */
#pragma once

#include "lib/retention/plan.h"
#include "lib/retention/thin.h"
#include "lib/store/image_quota.h"
#include "lib/store/saved.h"
#include "lib/store/writer.h"

typedef struct Retention Retention;

/* Adds to a set of ImageId the images that slices yet to be appended may refer to. */
typedef void ImagesInUse(GHashTable *ids, void *data);

/* Borrows the writer. Sets the image quota, and removes nothing yet. `in_use` may be NULL. */
Retention *retention_new(int store_fd, const char *path, StoreWriter *writer,
                         const RetentionLimits *limits, ImagesInUse *in_use, void *data);
void retention_free(Retention *retention);

/* Seals first if the journal has reached its cap. The samples of a slice that is larger than that
 * cap are stored as lost. */
bool retention_append(Retention *retention, JournalRecord *record, int64_t now_ns, GError **error);
/* Does not seal: fails with ERROR_OVER_QUOTA if the journal has reached its cap. */
bool retention_append_if_room(Retention *retention, JournalRecord *record, GError **error);
/* Thinning takes seconds. Now and then it calls `pause`, with the data of `in_use`, which may call
 * retention_append_if_room() and sync the writer; but not while a slice waits for the seal. */
void retention_set_pause(Retention *retention, ThinPause *pause);
/* Seals the journal, and applies the limits. Only a failure to seal is an error. */
bool retention_seal(Retention *retention, int64_t now_ns, GError **error);
/* For when time passes and nothing is sealed. */
void retention_apply(Retention *retention, int64_t now_ns);
/* Seals and applies them, if they are new. */
void retention_set_limits(Retention *retention, const RetentionLimits *limits, int64_t now_ns);

/* Saving and resetting seal first. Saving fails if the range is empty or would not fit. */
bool retention_save(Retention *retention, const char *name, SavedRange range, int64_t now_ns,
                    GError **error);
bool retention_forget(Retention *retention, const char *name, int64_t now_ns, GError **error);
bool retention_reset(Retention *retention, int64_t now_ns, GError **error);

typedef struct {
    uint64_t bytes;
    int64_t from_ns, to_ns; /* both 0 if the store has no slice */
    int64_t last_ns;        /* the end of the last part, which is to_ns unless the clock stepped */
    Forecast forecast;
    uint64_t lost; /* of slices that were too large */
    /* Files of images that did not fit since the limits were set. */
    uint64_t refused_names, refused_binaries, refused_images;
} RetentionStatus;

/* Cheap: follows what was written since the store was last measured. */
RetentionStatus retention_status(const Retention *retention);
/* The store as it was last measured; NULL if that failed. Lasts until the next call that writes. */
const Store *retention_history(const Retention *retention);
/* Messages on what was damaged or has failed since the last call. */
GPtrArray *retention_take_warnings(Retention *retention);
