/* Where the kernel's code lies. Its own text never moves, so samples there get their offset at
 * once. Modules and BPF programs come and go without a record. Their samples keep their address
 * and time until the slice closes, and are then given to the code that is known to have been
 * loaded there by that time. */
#pragma once

#include "daemon/tracking/mapped_code.h"
#include "daemon/workers/pool.h"

typedef struct {
    MappedCode *text;    /* a label while addresses are hidden from us */
    MappedCode *dynamic; /* all the rest */
    MappedCode *vdso;
    AddressRange text_range;

    /* Private. */
    Workers *workers;
    HeldImages *held_images;
    AddressRange savers[2];
    GArray *idle;        /* IdleFunction */
    GArray *regions;     /* KernelRegion, by address, when they were last listed */
    uint64_t looked_ns;  /* when that listing ended */
    uint64_t uevents;    /* their count from before it */
    uint64_t counted_ns; /* when the count of uevents was last compared */
    bool refreshing;
    int64_t save_pause_us; /* not 0 while an index waits for disk space */
} KernelMap;

KernelMap *kernel_map_new(Workers *workers, HeldImages *held_images);
void kernel_map_free(KernelMap *map); /* after the workers */

/* Has the kernel and vDSO identified, and then calls `done`. */
void kernel_map_load(KernelMap *map, void (*done)(void *data), void *data);

static inline bool kernel_map_is_restricted(const KernelMap *map) {
    return map->text_range.end == 0;
}

/* The code that holds a kernel address, and the offset to count in it. For `dynamic` that is the
 * address itself, which the caller must turn into a timed offset. */
static inline MappedCode *kernel_map_locate(const KernelMap *map, uint64_t address,
                                            uint64_t *offset) {
    bool in_text = address >= map->text_range.start && address < map->text_range.end;
    *offset = in_text                         ? address - map->text_range.start
              : kernel_map_is_restricted(map) ? 0
                                              : address;
    return in_text || kernel_map_is_restricted(map) ? map->text : map->dynamic;
}

/* For a sample of the idle task. Where addresses are hidden, all of them count as idle. `chain` is
 * its kernel stack, if it has one, and begins with `address`. */
bool kernel_map_is_idle(const KernelMap *map, uint64_t address, const uint64_t *chain, size_t n);

/* Whether the address is in a function that entry code calls before a thread's registers are saved
 * where samples take them from. */
bool kernel_map_saves_registers(const KernelMap *map, uint64_t address);

/* Lists the modules again if one may have been loaded, so that few of its samples go unnamed. */
void kernel_map_refresh(KernelMap *map);

/* Calls `done` with a new array of the regions that hold `addresses`, an array of uint64_t that
 * this sorts. */
typedef void RegionsDone(GArray *regions, void *data);
void kernel_map_list_regions(KernelMap *map, GArray *addresses, RegionsDone *done, void *data);
/* The region in such an array that holds the address, or NULL. */
const KernelRegion *kernel_region_find(const GArray *regions, uint64_t address);
