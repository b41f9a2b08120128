/* Saves the index and unwind data of an image again, when the store has its samples and not those:
 * the disk was full, they gave way to others, or someone removed them.
 *
 * A file is reached through the process that it was last sampled in, or else by its path. It is
 * tried until the store takes it, or until it has gone or changed. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/naming/files.h"
#include "daemon/naming/jit.h"
#include "daemon/tracking/kernel_map.h"
#include "lib/store/missing_files.h"

#define RESTORABLE_IMAGES_MAX                                           \
    16384 /* past it, the one that was sampled longest ago is forgotten \
           */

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

/* Remembers where the files of a slice's sources are. */
void index_restorer_note(IndexRestorer *restorer, const GPtrArray *code_list);
void index_restorer_restore(IndexRestorer *restorer, const MissingNames *image);
/* Whether any image has yet to have its first try. */
bool index_restorer_is_busy(const IndexRestorer *restorer);
