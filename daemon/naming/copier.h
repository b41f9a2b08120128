/* Has a binary with DWARF copied into the store once it has enough samples. A copy that fails is
 * tried again when the samples have doubled. */
#pragma once

#include "daemon/config.h"
#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"

#define SAMPLES_BEFORE_KEEPING 20

typedef struct Copier Copier;

/* `progress` is called whenever a source may have no more jobs. Free the pool first. */
Copier *copier_new(const Config *config, Pool *pool, Processes *processes,
                   void (*progress)(void *data), void *data);
void copier_free(Copier *copier);

/* Adds samples of a source that is settled. */
void copier_count(Copier *copier, Source *source, uint32_t samples);
/* For an image that the store no longer has: its samples count anew. */
void copier_forget(Copier *copier, const ImageId *id);
