#include "daemon/tracking/address_space.h"

#include <limits.h>

struct AddressSpace {
    GArray *mappings; /* Mapping, by address, apart */
    size_t path_bytes;
    SpaceUsage *total;
    unsigned references;
    bool overflowed;
};

static Mapping *mapping_at(const AddressSpace *space, guint index) {
    return &g_array_index(space->mappings, Mapping, index);
}

AddressSpace *address_space_new(SpaceUsage *total) {
    AddressSpace *space = g_new(AddressSpace, 1);
    *space = (AddressSpace){
        .mappings = g_array_new(FALSE, FALSE, sizeof(Mapping)), .total = total, .references = 1};
    return space;
}

AddressSpace *address_space_new_overflowed(SpaceUsage *total) {
    AddressSpace *space = address_space_new(total);
    space->overflowed = true;
    return space;
}

AddressSpace *address_space_fork(AddressSpace *parent) {
    parent->references++;
    return parent;
}

static void remove_range(AddressSpace *space, guint first, guint n) {
    for (guint i = first; i < first + n; i++) {
        space->path_bytes -= mapping_at(space, i)->path_bytes;
        space->total->path_bytes -= mapping_at(space, i)->path_bytes;
        mapped_code_unref(mapping_at(space, i)->code);
    }
    if (n > 0)
        g_array_remove_range(space->mappings, first, n);
    space->total->mappings -= n;
}

void address_space_unref(AddressSpace *space) {
    if (!space || --space->references > 0)
        return;
    remove_range(space, 0, space->mappings->len);
    g_array_unref(space->mappings);
    g_free(space);
}

static void insert(AddressSpace *space, guint index, const Mapping *mapping) {
    if (space->mappings->len >= MAPPINGS_PER_PROCESS_MAX ||
        space->total->mappings >= MAPPINGS_MAX ||
        space->path_bytes + mapping->path_bytes > PATH_BYTES_PER_PROCESS_MAX ||
        space->total->path_bytes + mapping->path_bytes > PATH_BYTES_MAX) {
        space->overflowed = true;
        return;
    }
    g_array_insert_vals(space->mappings, index, mapping, 1);
    mapped_code_ref(mapping->code);
    space->total->mappings++;
    space->total->path_bytes += mapping->path_bytes;
    space->path_bytes += mapping->path_bytes;
}

static AddressSpace *unshare_space(AddressSpace *space) {
    if (space->references == 1)
        return space;
    AddressSpace *copy = address_space_new(space->total);
    copy->overflowed = space->overflowed;
    for (guint i = 0; i < space->mappings->len; i++)
        insert(copy, copy->mappings->len, mapping_at(space, i));
    space->references--;
    return copy;
}

/* The first mapping that ends after the address. It has no branch that samples could mispredict. */
static guint search(const AddressSpace *space, uint64_t address) {
    guint first = 0, n = space->mappings->len;
    for (; n > 1; n -= n / 2)
        first += n / 2 & -(guint)(mapping_at(space, first + n / 2 - 1)->end <= address);
    return first + (n == 1 && mapping_at(space, first)->end <= address);
}

static Mapping part_from(Mapping mapping, uint64_t start) {
    mapping.offset += start - mapping.start;
    mapping.start = start;
    return mapping;
}

/* Empties [start, end), and returns where a mapping of it belongs. */
static guint cut(AddressSpace *space, uint64_t start, uint64_t end) {
    guint first = search(space, start);
    if (first < space->mappings->len && mapping_at(space, first)->start < start) {
        Mapping whole = *mapping_at(space, first);
        mapping_at(space, first++)->end = start;
        if (whole.end > end) {
            Mapping rest = part_from(whole, end);
            insert(space, first, &rest);
        }
    }
    remove_range(space, first, MAX(search(space, end), first) - first);
    if (first < space->mappings->len && mapping_at(space, first)->start < end)
        *mapping_at(space, first) = part_from(*mapping_at(space, first), end);
    return first;
}

void address_space_map(AddressSpace **space, const Mapping *given) {
    Mapping own = *given, *mapping = &own;
    own.path_bytes = mapped_code_is_file(own.code) ? strlen(own.code->path) : 0;
    *space = unshare_space(*space);
    /* In place where it can be, since doubt replaces every mapping of a process in turn. */
    guint index = search(*space, mapping->start);
    Mapping *old = index < (*space)->mappings->len ? mapping_at(*space, index) : NULL;
    if (old && old->start == mapping->start && old->end == mapping->end &&
        old->path_bytes == mapping->path_bytes) {
        mapped_code_ref(mapping->code);
        mapped_code_unref(old->code);
        *old = *mapping;
        return;
    }
    insert(*space, cut(*space, mapping->start, mapping->end), mapping);
}

void address_space_map_since(AddressSpace **space, const AddressSpace *from, uint64_t since_ns) {
    for (guint i = 0; i < from->mappings->len; i++)
        if (mapping_at(from, i)->mapped_ns >= since_ns)
            address_space_map(space, mapping_at(from, i));
}

const Mapping *address_space_find(const AddressSpace *space, uint64_t address) {
    guint index = search(space, address);
    bool holds = index < space->mappings->len && mapping_at(space, index)->start <= address;
    return holds ? mapping_at(space, index) : NULL;
}

const GArray *address_space_mappings(const AddressSpace *space) {
    return space->mappings;
}

SpaceUsage address_space_share(const AddressSpace *space) {
    size_t n = space->references;
    return (SpaceUsage){(space->mappings->len + n - 1) / n, (space->path_bytes + n - 1) / n};
}

bool address_space_overflowed(const AddressSpace *space) {
    return space->overflowed;
}

bool address_space_has_room(const AddressSpace *space) {
    return space->mappings->len < MAPPINGS_PER_PROCESS_MAX &&
           space->path_bytes + PATH_MAX <= PATH_BYTES_PER_PROCESS_MAX &&
           space->total->mappings + MAPPINGS_PER_PROCESS_MAX <= MAPPINGS_MAX &&
           space->total->path_bytes + PATH_BYTES_PER_PROCESS_MAX <= PATH_BYTES_MAX;
}
