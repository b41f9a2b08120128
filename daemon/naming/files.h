/* Finds which image each sampled mapping of a file is, and has binaries with DWARF copied into
 * the store.
 *
 * A device and an inode name a file, but its content can be overwritten. So a mapping gets an
 * image only if a worker checked the file after it was mapped, on the same mount, and the file
 * had not changed in between. One check serves all earlier mappings. It serves later ones too,
 * for as long as an inotify watch shows no change. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"

#define KNOWN_FILES_MAX 16384

typedef struct FileNamer FileNamer;

/* Free the workers before this. */
FileNamer *file_namer_new(const Config *config, Workers *workers, Processes *processes,
                          HeldImages *held_images);
void file_namer_free(FileNamer *namer);

/* Notes that a sample of that process, in the slice with that stamp, has a frame in the code. */
void file_namer_touch(FileNamer *namer, MappedCode *code, pid_t pid, uint64_t slice_stamp);
/* Says that the last touch was for a wait. Every program waits, so that is no reason to copy one.
 */
static inline void file_namer_discount(MappedCode *code) {
    code->check.fresh_waits++;
}

/* Acts on what has been noted. */
void file_namer_flush(FileNamer *namer);
/* Starts the checks of watch_check.h for that slice. Call it before the slice is stored. */
void file_namer_close_slice(FileNamer *namer, uint64_t slice_stamp);
/* Has each file looked at anew when it is next mapped, so that the store may drop its image. */
void file_namer_forget(FileNamer *namer);
/* For an image that the store had lost: its binary is kept again once it has enough samples. */
void file_namer_keep_again(FileNamer *namer, const ImageId *id);
