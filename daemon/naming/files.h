/* Settles which image each sampled mapping of a file is, and has binaries with DWARF kept.
 *
 * A device and inode name a file, not its content, which can be overwritten. So a mapping is given
 * an image only if the file was looked at after it was mapped, on the same mount, and had not
 * changed in between. One look serves all the mappings made until then, and later ones for as long
 * as a watch shows that the file has not changed. */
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

/* Notes that a sample of that process, in the slice with that stamp, has met a file's source. */
void file_namer_touch(FileNamer *namer, MappedCode *code, pid_t pid, uint64_t slice_stamp);
/* Acts on what has been noted. */
void file_namer_flush(FileNamer *namer);
/* Has what watches vouched for in that slice confirmed. Call it before the slice is stored. */
void file_namer_close_slice(FileNamer *namer, uint64_t slice_stamp);
/* Has each file looked at anew when it is next mapped, so that the store may drop its image. */
void file_namer_forget(FileNamer *namer);
/* For an image that the store had lost: its binary is kept again once it has enough samples. */
void file_namer_keep_again(FileNamer *namer, const ImageId *id);
