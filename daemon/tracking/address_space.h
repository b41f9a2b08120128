/* The executable mappings of one process. A new mapping cuts those that it overlaps.
 * Look-up is O(log n). A forked child shares its parent's list until either changes. */
#pragma once

#include "daemon/tracking/mapped_code.h"
#include "daemon/workers/snapshot.h"

/* The caps on all processes together. Those on each are in snapshot.h. */
#define MAPPINGS_MAX (1024 * 1024)
#define PATH_BYTES_MAX (64 * MIB)

typedef struct {
    uint64_t start, end;
    uint64_t offset; /* of `start` in the file */
    uint64_t mapped_ns;
    MappedCode *code;
    size_t path_bytes; /* set by the space */
} Mapping;

typedef struct {
    size_t mappings, path_bytes;
} SpaceUsage;

typedef struct AddressSpace AddressSpace;

/* `*total` counts what all spaces hold, for their common caps. */
AddressSpace *address_space_new(SpaceUsage *total);
AddressSpace *address_space_new_overflowed(SpaceUsage *total);
AddressSpace *address_space_fork(AddressSpace *parent);
void address_space_unref(AddressSpace *space);

/* Takes a reference to the mapping's code, and may replace `*space` with a copy. Past a cap, the
 * mapping only removes what it overlaps, and the space has overflowed. */
void address_space_map(AddressSpace **space, const Mapping *given);
/* Maps into `*space` what was mapped in `from` at or after `since_ns`. */
void address_space_map_since(AddressSpace **space, const AddressSpace *from, uint64_t since_ns);

const Mapping *address_space_find(const AddressSpace *space,
                                  uint64_t address);             /* NULL if unmapped */
const GArray *address_space_mappings(const AddressSpace *space); /* by address */
/* What it holds, divided among the processes that share it. */
SpaceUsage address_space_share(const AddressSpace *space);
bool address_space_overflowed(const AddressSpace *space);
/* Whether it is below its own caps, and the common ones would let it be made anew. */
bool address_space_has_room(const AddressSpace *space);
