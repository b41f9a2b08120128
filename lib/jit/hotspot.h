/* What lies at an address of a HotSpot JVM's code cache, read from its memory and named as its perf
 * map would name it. libjvm.so exports tables of its structures' offsets, so no version is assumed.
 * The memory changes while it is read, and may hold anything. */
#pragma once

#include "lib/jit/jit_entry.h"

#define HOTSPOT_BLOCK_ALIGNMENT 64 /* bytes; no two pieces of code share so many */

typedef struct {
    bool known, keeps_frame_pointers;
    uint64_t fields[32];
} HotspotLayout;

/* `address` is where the byte at `offset` of libjvm.so is mapped. False if the tables lack
 * something, as they do until the JVM has started. */
bool hotspot_read_layout(int memory_fd, int library_fd, uint64_t address, uint64_t offset,
                         HotspotLayout *layout);

/* Passes on, once, each piece of code that holds one of the sorted addresses. */
void hotspot_describe(int memory_fd, const HotspotLayout *layout, const uint64_t *addresses,
                      size_t n_addresses, JitEntryHandler *handle, void *data);

/* How many garbage collections have begun. Code of unloaded classes is freed only after one. */
uint32_t hotspot_count_collections(int memory_fd, const HotspotLayout *layout);
