/* The input is a jitdump file. It must give the same entries whether it is read whole or as it
 * grows, and they must survive being packed and entered in a table. */
#include "daemon/naming/jit_table.h"
#include "lib/jit/jitdump.h"
#include "tests/fuzz/fuzz.h"

#define CHUNK_BYTES 4096

void fuzz_prepare(void) {
    /* Little-endian pairs of 32-bit fields make one word. */
    static const uint64_t seed[] = {
        UINT64_C(1) << 32 | JITDUMP_MAGIC,
        40,
        0,
        0,
        0,
        UINT64_C(72) << 32,
        100,
        0,
        0x1000,
        0x1000,
        8,
        1,
        0x746f68,
        0xc3,
        UINT64_C(24) << 32 | 2,
        150,
        0,
        UINT64_C(64) << 32 | 1,
        200,
        0,
        0x2000,
        0x1000,
        0x2000,
        8,
        1,
        UINT64_C(72) << 32,
        300,
        0,
        0x2004,
        0x2004,
        8,
        2,
        0x77656e,
    };
    fuzz_seed(seed, sizeof seed);
}

static void read_on(const uint8_t *data, size_t size, JitdumpPlace *place, GString *packed) {
    auto_fd int fd = fuzz_file(data, size);
    for (uint64_t from = place->offset;
         jitdump_read(fd, place, CHUNK_BYTES, jit_entry_pack, packed) == JITDUMP_MORE;
         from = place->offset)
        require(place->offset > from);
}

static void enter(const JitEntry *entry, void *table) {
    uint64_t time_ns = entry->time_ns;
    jit_table_add(table, entry, &(JitTimes){time_ns, time_ns, time_ns});
    jit_table_offset(table, entry->start, (TimeSpan){time_ns, time_ns});
    jit_table_offset(table, entry->start + entry->size, (TimeSpan){0, time_ns});
}

void fuzz_one(const uint8_t *data, size_t size) {
    g_autoptr(GString) whole = g_string_new(NULL);
    g_autoptr(GString) in_parts = g_string_new(NULL);
    read_on(data, size, &(JitdumpPlace){0}, whole);
    JitdumpPlace place = {0};
    read_on(data, size / 2, &place, in_parts);
    read_on(data, size, &place, in_parts);
    require(g_string_equal(whole, in_parts));

    size_t n_unnamed = 0;
    JitTable *table = jit_table_new(&n_unnamed);
    g_autoptr(GBytes) packed = g_bytes_new_static(whole->str, whole->len);
    jit_entries_unpack(packed, enter, table);
    g_autoptr(SymbolIndex) index = jit_table_take_index(table);
    require(index);
    jit_table_free(table);
    require(n_unnamed == 0);
}
