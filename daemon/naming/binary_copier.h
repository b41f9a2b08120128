/* Has a binary with DWARF copied into the store once it has enough samples. The service wants more
 * of them for a larger binary, so that a host which runs many programs briefly copies few. `record`
 * does not, since its one command is what matters. A copy that fails is tried again when the
 * samples have doubled. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"

#define SAMPLES_BEFORE_KEEPING_MIN 20
#define SAMPLES_BEFORE_KEEPING_MAX 2000 /* under a minute of one CPU, at the default rate */
#define KEPT_KIB_PER_SAMPLE 16

typedef struct BinaryCopier BinaryCopier;

/* Free the workers before this. */
BinaryCopier *binary_copier_new(const Config *config, Workers *workers, Processes *processes);
void binary_copier_free(BinaryCopier *copier);

/* Adds samples of mapped code whose image is known. */
void binary_copier_count(BinaryCopier *copier, MappedCode *code, uint32_t samples);
/* For an image that the store no longer has: its samples count anew. */
void binary_copier_forget(BinaryCopier *copier, const ImageId *id);
