/* The image quota: how much more may be written to images/. Several processes write there at any
 * time. So retention puts an allowance in the file STORE/room, and each process subtracts a file's
 * size from it before writing. A store without that file has no limit.
 *
 * The file is also the lock on images/. It is held only for a few calls on the store itself. */
#pragma once

#include "lib/base/files.h"
#include "lib/base/image.h"

typedef struct {
    uint64_t bytes;       /* for all files */
    uint64_t names_bytes; /* of those, for all but kept binaries */
    uint64_t images;      /* new folders */
    uint64_t refused_names, refused_binaries, refused_images;
} Allowance;

typedef struct {
    int store_fd;
    int fd; /* -1 if there is no limit */
    Allowance left;
} ImageQuota;
#define IMAGE_QUOTA_INIT \
    { .fd = -1 }

/* Waits for the lock. `create` is for retention. */
bool image_quota_lock(ImageQuota *quota, int store_fd, bool create, GError **error);
/* Writes `left` back, and unlocks. */
void image_quota_unlock(ImageQuota *quota);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ImageQuota, image_quota_unlock)

/* Takes no lock. False if there is no limit. */
bool image_quota_peek(int store_fd, Allowance *left);

/* What the quota lacks for an index or unwind data of that size. */
typedef struct {
    uint64_t lacks_bytes;
    bool lacks_folder;
} QuotaLack;

QuotaLack image_quota_lack(const ImageQuota *quota, const ImageId *id, uint64_t size);

/* Returns once the store's disk has taken a write, however long that is. */
void store_probe_disk(int store_fd);

/* A file of an image as it is written. It lies in images/, at its full size from the start. */
typedef struct {
    PendingFile pending;
    int store_fd, images_fd;
    ImageId id;
    bool is_binary;
} ImageFile;
#define IMAGE_FILE_INIT \
    { .pending = PENDING_FILE_INIT, .images_fd = -1 }

/* ERROR_OVER_QUOTA if it does not fit, and ERROR_TOO_MANY for one image too many. */
bool image_file_create(ImageFile *file, ImageQuota *quota, const ImageId *id, uint64_t size,
                       bool is_binary, GError **error);
/* Both take the lock themselves. Publishing replaces any file of that name. */
bool image_file_publish(ImageFile *file, const char *name, GError **error);
void image_file_discard(ImageFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ImageFile, image_file_discard)

/* All of the above, for a file that is no binary. */
bool image_file_save(int store_fd, const ImageId *id, const char *name, const void *data,
                     size_t size, GError **error);
