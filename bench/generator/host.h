/* The slices of a busy host at the daemon's defaults, the same in every run. bench/README.md
 * describes the model. `percent` is of 64 CPUs, and scales the programs and threads too. */
#pragma once

#include "lib/format/journal_record.h"

#define SLICE_NS (10 * NS_PER_SECOND)
#define CONTAINERS "/containers/" /* holds the cgroups of one program in four */

typedef struct BusyHost BusyHost;

BusyHost *host_new(unsigned percent);
void host_free(BusyHost *host);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BusyHost, host_free)

uint64_t host_slice_samples(unsigned percent);
JournalRecord *host_next_slice(BusyHost *host, int64_t start_ns);
/* Every image's index, and a blank file of that size in place of kept binaries. */
bool host_save_images(const BusyHost *host, int store_fd, uint64_t binaries_bytes, GError **error);
