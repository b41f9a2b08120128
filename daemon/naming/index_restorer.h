/* Saves the index and unwind data of an image again, when the store has its samples but not
 * those files. That happens when the disk was full, the cap evicted them, or someone removed
 * them.
 *
 * A file is reached through the process that it was last sampled in, or else by its path. It is
 * tried until the store takes it, or until it has gone or changed. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/naming/files.h"
#include "daemon/naming/jit.h"
#include "daemon/tracking/kernel_map.h"
#include "lib/store/missing_files.h"

/* Past this many, the image that was sampled longest ago is forgotten. */
#define RESTORABLE_IMAGES_MAX 16384

typedef struct {
    const Config *config;
    Workers *workers;
    Processes *processes;
    const KernelMap *kernel;
    FileNamer *files;
    JitNamer *jit;
} RestorerParts;

typedef struct IndexRestorer IndexRestorer;

IndexRestorer *index_restorer_new(const RestorerParts *parts);
void index_restorer_free(IndexRestorer *restorer); /* after the workers */

/* Remembers where to find the files of a slice's mapped code. */
void index_restorer_note(IndexRestorer *restorer, const GPtrArray *code_list);
void index_restorer_restore(IndexRestorer *restorer, const MissingNames *image);
/* Whether any image has yet to have its first try. */
bool index_restorer_is_busy(const IndexRestorer *restorer);
