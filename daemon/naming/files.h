/* Settles which image each sampled mapping of a file is, and has binaries with DWARF kept.
 *
 * A device and inode name a file, not its content, which can be overwritten. So a mapping is given
 * an image only if the file was looked at after it was mapped, and had not changed in between. One
 * look serves all the mappings made until then. */
#pragma once

#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"

#define KNOWN_FILES_MAX 16384
#define SAMPLES_BEFORE_KEEPING 20

typedef struct FileNamer FileNamer;

/* `progress` is called whenever a source may have no more jobs. Free the pool first. */
FileNamer *file_namer_new(Pool *pool, Processes *processes, uint64_t quota_bytes,
                          void (*progress)(void *data), void *data);
void file_namer_free(FileNamer *namer);

/* For each source that has new samples. `may_check` allows a job for one that is not settled. */
void file_namer_note(FileNamer *namer, Source *source, uint32_t samples, bool may_check);
