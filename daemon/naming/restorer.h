/* Saves the index and unwind data of an image again, when the store has its samples and not those:
 * the disk was full, they gave way to others, or someone removed them.
 *
 * A file is reached through the process that it was last sampled in, or else by its path. It is
 * tried until the store takes it, or until it has gone or changed. */
#pragma once

#include "daemon/config.h"
#include "daemon/naming/files.h"
#include "daemon/naming/jit.h"
#include "daemon/naming/kernel_map.h"
#include "lib/store/census.h"

#define RESTORABLE_IMAGES_MAX                                           \
    16384 /* past it, the one that was sampled longest ago is forgotten \
           */

typedef struct {
    const Config *config;
    Pool *pool;
    Processes *processes;
    const KernelMap *kernel;
    FileNamer *files;
    JitNamer *jit;
    void (*progress)(void *data); /* called when it may no longer be busy */
    void *data;
} RestorerParts;

typedef struct Restorer Restorer;

Restorer *restorer_new(const RestorerParts *parts);
void restorer_free(Restorer *restorer); /* after the pool */

/* Remembers where the files of a slice's sources are. */
void restorer_note(Restorer *restorer, const GPtrArray *sources);
void restorer_restore(Restorer *restorer, const MissingNames *image);
/* Whether any image has yet to have its first try. */
bool restorer_is_busy(const Restorer *restorer);
