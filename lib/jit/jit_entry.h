/* One piece of generated code, as a runtime describes it; and lists of them, packed for sending. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define JIT_NAME_MAX 1024 /* longer ones are cut */
#define JIT_ADDRESS_LIMIT (UINT64_C(1) << 48)

typedef struct {
    uint64_t start;
    uint32_t size;
    uint64_t time_ns;    /* when it was put there; 0 if that is not known */
    uint64_t moved_from; /* if not 0, it has the name of the code that started there */
    char name[JIT_NAME_MAX + 1];
} JitEntry;

typedef void JitEntryHandler(const JitEntry *entry, void *data);

static inline bool jit_range_is_sound(uint64_t start, uint64_t size) {
    return size > 0 && size <= UINT32_MAX && start <= JIT_ADDRESS_LIMIT - size;
}

/* A JitEntryHandler that appends to a GString. */
void jit_entry_pack(const JitEntry *entry, void *string);
/* Stops at the first that is malformed. */
void jit_entries_unpack(GBytes *bytes, JitEntryHandler *handle, void *data);
