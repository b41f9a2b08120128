#include "lib/jit/jit_entry.h"

#define HEAD_BYTES offsetof(JitEntry, name)

void jit_entry_pack(const JitEntry *entry, void *string) {
    g_string_append_len(string, (const char *)entry,
                        (gssize)(HEAD_BYTES + strlen(entry->name) + 1));
}

void jit_entries_unpack(GBytes *bytes, JitEntryHandler *handle, void *data) {
    size_t left;
    for (const char *at = g_bytes_get_data(bytes, &left); left > HEAD_BYTES;) {
        JitEntry entry;
        size_t size = HEAD_BYTES + strnlen(at + HEAD_BYTES, left - HEAD_BYTES) + 1;
        if (size > left || size > HEAD_BYTES + sizeof entry.name)
            return;
        memcpy(&entry, at, size);
        if (!jit_range_is_sound(entry.start, entry.size))
            return;
        handle(&entry, data);
        at += size;
        left -= size;
    }
}
