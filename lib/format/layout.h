/* The names in a store, and the checks of a folder as a whole. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define STORE_FORMAT_FILE "format"
#define STORE_LOCK_FILE "lock"
#define STORE_RECORDING_FILE "recording"
#define STORE_JOURNAL "journal"
#define STORE_EPOCHS "epochs"
#define STORE_IMAGES "images"
#define STORE_MARKS "marks"
#define STORE_SAVED "saved"
#define STORE_QUOTA_FILE "room"
#define FOLDED_HOURLY_SUFFIX ".hourly"
#define FOLDED_DAILY_SUFFIX ".daily"
#define THINNED_SUFFIX ".thinned"
#define KEPT_RECORD_SUFFIX ".record"
#define EPOCH_MANIFEST "manifest"
#define EPOCH_STACKS "stacks"
#define EPOCH_WAITS "waits"
#define EPOCH_SAMPLES_SUFFIX ".samples"

#define STORE_FOLDER_MODE 0750
#define STORE_FILE_MODE 0640

/* Whether the folder is a store that this version reads. If not, the error says what it is. */
bool layout_check(int fd, const char *path, GError **error);
/* Opens the folder, and checks it. */
int layout_open(const char *path, GError **error);
/* Whether the folder holds nothing but what an unfinished layout_create() or mkfs leaves. */
bool layout_is_blank(int fd);
/* Makes what is missing, and raises an older store's format to this version's. Call it with the
 * writer's lock held. */
bool layout_create(int fd, GError **error);

/* The writer's lock, held until the descriptor is closed. ERROR_BUSY if another has it. */
int layout_lock(int fd, const char *path, GError **error);

/* A store made by `everprof record` is marked, since only such a store may be replaced. */
bool layout_mark_recording(int fd, GError **error);
bool layout_is_recording(int fd);

char *layout_epoch_name(uint64_t first_sequence, int64_t start_ns);
/* The unit in which the store's file system allocates. */
uint64_t layout_block_bytes(int fd);
/* Renames a file or folder away before it removes it, so that no reader meets half of one. */
bool layout_remove(int folder_fd, const char *name, GError **error);
