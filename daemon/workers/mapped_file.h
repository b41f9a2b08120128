/* Opens the file of a job's mapping, and lets go of it soon. An open file keeps its mount busy, so
 * one outside the daemon's root file system is read into memory and closed before any other work.
 */
#pragma once

#include "daemon/workers/worker.h"
#include "lib/symbols/elf_image.h"

#define MAPPED_FILE_COPY_MAX_BYTES (128 * MIB)

/* Sets the result's origin. -1 with errno set. */
int mapped_file_open_as(Work *work, const MappedFile *asked);

static inline int mapped_file_open(Work *work) {
    return mapped_file_open_as(work, &work->job->file.mapped);
}

/* Replaces `*fd` with a copy in memory: of the ELF file inside, if it is an archive, and else of
 * the whole, if that frees a mount. False if the copy fails. */
bool mapped_file_release(const Work *work, int *fd);

typedef struct {
    ElfImage *image;
    int fd;        /* -1 once the image is detached */
    uid_t owner;   /* of the mapped file */
    bool has_code; /* so that unwind data can be read from elf_image_fd() */
} MappedImage;
#define MAPPED_IMAGE_INIT \
    { .fd = -1 }

/* Takes `fd`. Unless `needs_code`, only a small image is sure to have its code. */
bool mapped_image_read(MappedImage *mapped, const Work *work, int fd, bool needs_code,
                       GError **error);
void mapped_image_clear(MappedImage *mapped);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MappedImage, mapped_image_clear)
