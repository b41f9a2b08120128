/* The slices of a host at the daemon's defaults, the same in every run. bench/README.md describes
 * the model. */
#pragma once

#include "bench/generator/code.h"

#define SLICE_NS (10 * NS_PER_SECOND)

/* Where a host has the spike, it fills this minute of its slices. */
#define SPIKE_MINUTE 34

typedef struct {
    const char *name;
    uint32_t cpus, busy_percent;
    uint32_t n_programs, n_libraries;
    uint32_t n_threads; /* of a program */

    /* What retention makes of such a host: how long one thinned file is, how many such stretches
     * are still epochs, and whether the files keep every sample. */
    uint32_t stretch_minutes, n_recent_stretches;
    bool has_room;
} HostModel;

/* "busy" or "quiet"; NULL for any other name. */
const HostModel *host_model(const char *name);
uint64_t host_slice_samples(const HostModel *model);

typedef struct GeneratedHost GeneratedHost;

/* The spike changes no slice outside its minute. */
GeneratedHost *host_new(const HostModel *model, bool has_spike);
void host_free(GeneratedHost *host);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GeneratedHost, host_free)

const Code *host_code(const GeneratedHost *host);
/* Slice 0 starts at `origin_ns`. */
JournalRecord *host_make_slice(GeneratedHost *host, int64_t origin_ns, uint64_t number);

/* The command that has the spike, and its stack as code_describe_stack() gives it. */
char *host_spike_command(void);
char *host_spike_stack(const GeneratedHost *host);
