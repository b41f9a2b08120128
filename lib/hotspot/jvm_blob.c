#include "lib/hotspot/jvm_blob.h"

#include <xxhash.h>

#define HEAPS_MAX 8
#define HOPS_MAX 1024
#define STUBS_MAX 4096
#define FREE_SEGMENT 0xff
#define LAST_LIVE_STATE 2 /* of an nmethod: in use, not used, or not entrant */

/* For each segment of a heap, its map tells how far to step back toward the start of the block. */
static uint64_t find_in_heap(const Jvm *jvm, uint64_t heap, uint64_t address) {
    const uint64_t *fields = jvm->layout->fields;
    uint64_t low = jvm_member(jvm, heap + fields[JVM_HEAP_MEMORY], JVM_SPACE_LOW, 8);
    if (address < low ||
        address >= jvm_member(jvm, heap + fields[JVM_HEAP_MEMORY], JVM_SPACE_HIGH, 8))
        return 0;
    uint64_t map = jvm_member(jvm, heap + fields[JVM_HEAP_SEGMENT_MAP], JVM_SPACE_LOW, 8);
    uint64_t shift = jvm_member(jvm, heap, JVM_HEAP_SEGMENT_SHIFT, 4) % 32;
    uint64_t segment = (address - low) >> shift;
    for (int n = 0; n < HOPS_MAX; n++) {
        uint8_t hop;
        if (!process_memory_read(jvm->memory, map + segment, &hop, 1) || hop == FREE_SEGMENT ||
            hop > segment)
            break;
        if (hop == 0)
            return low + (segment << shift) + fields[JVM_BLOCK_BYTES];
        segment -= hop;
    }
    return 0;
}

static uint64_t find_in_heaps(const Jvm *jvm, uint64_t address) {
    uint64_t array = jvm_variable(jvm, JVM_HEAPS_AT, 8), blob = 0;
    uint64_t n_heaps = jvm_member(jvm, array, JVM_ARRAY_LENGTH, 4);
    uint64_t heaps = jvm_member(jvm, array, JVM_ARRAY_DATA, 8);
    for (uint64_t i = 0; !blob && i < MIN(n_heaps, HEAPS_MAX); i++)
        blob = find_in_heap(jvm, jvm_word(jvm, heaps + 8 * i), address);
    return blob;
}

/* A block that is being reused may point anywhere, even at the program's data. */
static bool read_name(const Jvm *jvm, uint64_t address, char *name) {
    size_t length = 0;
    process_memory_text(jvm->memory, address, name, JVM_BLOB_NAME_BYTES);
    while (g_ascii_isprint(name[length]))
        length++;
    return length > 0 && name[length] == '\0';
}

static bool is_nmethod(const char *name) {
    return g_str_equal(name, "nmethod") || g_str_equal(name, "native nmethod");
}

uint64_t jvm_blob_identity(const Jvm *jvm, uint64_t blob) {
    struct {
        char name[JVM_BLOB_NAME_BYTES];
        uint64_t size, frame_words, method, compile_id;
    } facts = {
        .size = jvm_member(jvm, blob, JVM_BLOB_SIZE, 4),
        .frame_words = jvm_member(jvm, blob, JVM_BLOB_FRAME_WORDS, 4),
    };
    char name[JVM_BLOB_NAME_BYTES];
    if (!jvm_member(jvm, blob - jvm->layout->fields[JVM_BLOCK_BYTES], JVM_BLOCK_USED, 1) ||
        !read_name(jvm, jvm_member(jvm, blob, JVM_BLOB_NAME, 8), name))
        return 0;
    g_strlcpy(facts.name, name, sizeof facts.name);
    if (is_nmethod(name)) {
        facts.method = jvm_member(jvm, blob, JVM_NMETHOD_METHOD, 8);
        facts.compile_id = jvm_member(jvm, blob, JVM_NMETHOD_COMPILE_ID, 4);
        if (!facts.method || jvm_member(jvm, blob, JVM_NMETHOD_STATE, 1) > LAST_LIVE_STATE)
            return 0;
    }
    return XXH3_64bits(&facts, sizeof facts) | 1;
}

/* Version 25 has an offset of that size from `base` where the others have an address. */
static uint64_t place(const Jvm *jvm, uint64_t blob, JvmField field, uint64_t base, size_t size) {
    return jvm->layout->version >= 25 ? base + jvm_member(jvm, blob, field, size)
                                      : jvm_member(jvm, blob, field, 8);
}

static void read_nmethod(const Jvm *jvm, JvmBlob *blob) {
    bool is_split = jvm->layout->version >= 25; /* its tables lie outside the code cache */
    uint64_t at = blob->address;
    uint64_t tables = is_split ? jvm_member(jvm, at, JVM_NMETHOD_IMMUTABLE_DATA, 8) : at;
    uint64_t complete = jvm_member(jvm, at, JVM_BLOB_FRAME_COMPLETE, is_split ? 2 : 4);
    bool is_never_complete = complete >= blob->end - blob->start || complete == UINT16_MAX;
    blob->method = jvm_member(jvm, at, JVM_NMETHOD_METHOD, 8);
    blob->is_native = g_str_has_prefix(blob->name, "native");
    blob->entries[0] = place(jvm, at, JVM_NMETHOD_VERIFIED_ENTRY, blob->start, 2);
    blob->entries[1] = place(jvm, at, JVM_NMETHOD_ENTRY, blob->start, 2);
    blob->entries[2] = jvm_member(jvm, at, JVM_NMETHOD_OSR_ENTRY, 8);
    blob->frame_complete = is_never_complete ? 0 : blob->start + complete;
    blob->stubs = at + jvm_member(jvm, at, JVM_NMETHOD_STUBS, 4);
    if (blob->is_native)
        return;
    blob->deopt_handlers[0] = place(jvm, at, JVM_NMETHOD_DEOPT, at, 4);
    blob->deopt_handlers[1] = place(jvm, at, JVM_NMETHOD_HANDLE_DEOPT, at, 4);
    blob->original_pc_offset = jvm_member(jvm, at, JVM_NMETHOD_ORIGINAL_PC, 4);
    blob->metadata = is_split ? jvm_member(jvm, at, JVM_NMETHOD_METADATA, 8) +
                                    jvm_member(jvm, at, JVM_BLOB_RELOCATION_SIZE, 4)
                              : at + jvm_member(jvm, at, JVM_NMETHOD_METADATA, 4);
    blob->scopes = place(jvm, at, JVM_NMETHOD_SCOPES, tables, 4);
    blob->pc_descs = tables + jvm_member(jvm, at, JVM_NMETHOD_PCS, 4);
    blob->pc_descs_end = tables + jvm_member(jvm, at, JVM_NMETHOD_PCS_END, 4);
}

bool jvm_blob_find(const Jvm *jvm, uint64_t address, JvmBlob *blob) {
    uint64_t at = find_in_heaps(jvm, address);
    if (!at)
        return false;
    int32_t frame_words = (int32_t)jvm_member(jvm, at, JVM_BLOB_FRAME_WORDS, 4);
    *blob = (JvmBlob){
        .address = at,
        .identity = jvm_blob_identity(jvm, at),
        .start = place(jvm, at, JVM_BLOB_CODE, at, 4),
        .end = place(jvm, at, JVM_BLOB_CODE_END, at, 4),
        .frame_bytes = frame_words > 0 && frame_words < 1 << 20 ? 8 * (uint64_t)frame_words : 0,
    };
    if (!blob->identity || blob->start < at || address < blob->start || address >= blob->end ||
        blob->end - at > JVM_BLOB_BYTES_MAX ||
        !read_name(jvm, jvm_member(jvm, at, JVM_BLOB_NAME, 8), blob->name))
        return false;
    if (is_nmethod(blob->name))
        read_nmethod(jvm, blob);
    return true;
}

bool jvm_blob_narrow_to_stub(const Jvm *jvm, uint64_t address, JvmBlob *blob) {
    struct {
        uint64_t next, group, name, start, end;
    } stub = {.next = jvm_variable(jvm, JVM_STUB_LIST_AT, 8)};
    char name[JVM_BLOB_NAME_BYTES];
    for (int n = 0; n < STUBS_MAX && stub.next &&
                    process_memory_read(jvm->memory, stub.next, &stub, sizeof stub);
         n++) {
        if (stub.start >= stub.end)
            continue;
        if (stub.end <= address) {
            blob->start = MAX(blob->start, stub.end);
        } else if (stub.start > address) {
            blob->end = MIN(blob->end, stub.start);
        } else if (read_name(jvm, stub.name, name)) {
            blob->start = MAX(blob->start, stub.start);
            blob->end = MIN(blob->end, stub.end);
            g_strlcpy(blob->name, name, sizeof blob->name);
            return true;
        }
    }
    return false;
}
