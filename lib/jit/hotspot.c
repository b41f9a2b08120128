#include "lib/jit/hotspot.h"

#include <unistd.h>

#include "lib/base/files.h"
#include "lib/symbols/elf_sections.h"

#define TABLE_ROWS_MAX 8192
#define HEAPS_MAX 8
#define HOPS_MAX 1024
#define BLOB_NAME_BYTES 128
#define FREE_SEGMENT 0xff
#define MISSING UINT64_MAX

typedef enum {
    HEAPS, /* addresses */
    FLAGS,
    JAVA_HEAP,
    N_COLLECTIONS, /* offsets */
    ARRAY_LENGTH,
    ARRAY_DATA,
    HEAP_MEMORY,
    HEAP_SEGMENT_MAP,
    HEAP_SEGMENT_SHIFT,
    SPACE_LOW,
    SPACE_HIGH,
    BLOCK_LENGTH,
    BLOCK_USED,
    BLOB_NAME,
    BLOB_METHOD,
    BLOB_COMPILE_ID,
    METHOD_CONSTANT_PART,
    METHOD_POOL,
    METHOD_NAME_INDEX,
    METHOD_SIGNATURE_INDEX,
    POOL_CLASS,
    CLASS_NAME,
    SYMBOL_LENGTH,
    SYMBOL_TEXT,
    FLAG_NAME,
    FLAG_VALUE,
    BLOCK_BYTES, /* sizes of types */
    POOL_BYTES,
    FLAG_BYTES,
    N_FIELDS,
} Field;

G_STATIC_ASSERT(N_FIELDS <= G_N_ELEMENTS(((HotspotLayout *)NULL)->fields));

/* Some have moved between versions. */
static const struct {
    Field field;
    const char *type, *member;
} wanted[] = {
    {HEAPS, "CodeCache", "_heaps"},
    {JAVA_HEAP, "Universe", "_collectedHeap"},
    {N_COLLECTIONS, "CollectedHeap", "_total_collections"},
    {ARRAY_LENGTH, "GrowableArrayBase", "_len"},
    {ARRAY_LENGTH, "GenericGrowableArray", "_len"},
    {ARRAY_DATA, "GrowableArray<int>", "_data"},
    {HEAP_MEMORY, "CodeHeap", "_memory"},
    {HEAP_SEGMENT_MAP, "CodeHeap", "_segmap"},
    {HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size"},
    {SPACE_LOW, "VirtualSpace", "_low"},
    {SPACE_HIGH, "VirtualSpace", "_high"},
    {BLOCK_LENGTH, "HeapBlock::Header", "_length"},
    {BLOCK_USED, "HeapBlock::Header", "_used"},
    {BLOB_NAME, "CodeBlob", "_name"},
    {BLOB_METHOD, "CompiledMethod", "_method"},
    {BLOB_METHOD, "nmethod", "_method"},
    {BLOB_COMPILE_ID, "nmethod", "_compile_id"},
    {METHOD_CONSTANT_PART, "Method", "_constMethod"},
    {METHOD_POOL, "ConstMethod", "_constants"},
    {METHOD_NAME_INDEX, "ConstMethod", "_name_index"},
    {METHOD_SIGNATURE_INDEX, "ConstMethod", "_signature_index"},
    {POOL_CLASS, "ConstantPool", "_pool_holder"},
    {CLASS_NAME, "Klass", "_name"},
    {SYMBOL_LENGTH, "Symbol", "_length"},
    {SYMBOL_TEXT, "Symbol", "_body"},
    {FLAGS, "JVMFlag", "flags"},
    {FLAG_NAME, "JVMFlag", "_name"},
    {FLAG_VALUE, "JVMFlag", "_addr"},
    {FLAG_BYTES, "JVMFlag", ""},
    {BLOCK_BYTES, "HeapBlock", ""},
    {POOL_BYTES, "ConstantPool", ""},
};

typedef struct {
    int fd;
    const uint64_t *fields;
} Jvm;

/* A little-endian number; 0 if it cannot be read. */
static uint64_t number_at(const Jvm *jvm, uint64_t address, size_t size) {
    uint64_t number = 0;
    return fd_read_at(jvm->fd, &number, size, address) ? number : 0;
}

static uint64_t member(const Jvm *jvm, uint64_t object, Field field, size_t size) {
    return object ? number_at(jvm, object + jvm->fields[field], size) : 0;
}

/* Empty if it cannot be read. */
static void text_at(const Jvm *jvm, uint64_t address, char *text, size_t size) {
    ssize_t n = pread(jvm->fd, text, size - 1, (off_t)address);
    text[MAX(n, 0)] = '\0';
}

typedef struct {
    SymbolTable symbols;
    uint64_t bias;
} Exports;

/* The value of the variable gHotSpotVM<table><suffix>. */
static uint64_t exported(const Jvm *jvm, const Exports *exports, const char *table,
                         const char *suffix) {
    g_autofree char *name = g_strconcat("gHotSpotVM", table, suffix, NULL);
    GElf_Sym symbol;
    for (size_t i = 0; i < exports->symbols.count; i++)
        if (g_strcmp0(symbol_table_get(&exports->symbols, i, &symbol), name) == 0)
            return number_at(jvm, exports->bias + symbol.st_value, 8);
    return 0;
}

/* `table` is "Struct", with a row for each member, or "Type". */
static void read_table(const Jvm *jvm, const Exports *exports, const char *table,
                       uint64_t *fields) {
    bool has_members = g_str_equal(table, "Struct");
    uint64_t row = exported(jvm, exports, table, "s");
    uint64_t stride = exported(jvm, exports, table, "EntryArrayStride");
    uint64_t type_at = exported(jvm, exports, table, "EntryTypeNameOffset");
    uint64_t member_at = exported(jvm, exports, table, "EntryFieldNameOffset");
    uint64_t address_at = exported(jvm, exports, table, "EntryAddressOffset");
    uint64_t value_at =
        exported(jvm, exports, table, has_members ? "EntryOffsetOffset" : "EntrySizeOffset");
    for (int n = 0; n < TABLE_ROWS_MAX && stride > 0; n++, row += stride) {
        char type[32], name[32] = "";
        text_at(jvm, number_at(jvm, row + type_at, 8), type, sizeof type);
        if (!type[0])
            return;
        if (has_members)
            text_at(jvm, number_at(jvm, row + member_at, 8), name, sizeof name);
        for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++)
            if (g_str_equal(type, wanted[i].type) && g_str_equal(name, wanted[i].member))
                fields[wanted[i].field] =
                    number_at(jvm, row + (wanted[i].field <= JAVA_HEAP ? address_at : value_at), 8);
    }
}

static bool flag_is_on(const Jvm *jvm, const char *wanted_name) {
    uint64_t flag = number_at(jvm, jvm->fields[FLAGS], 8);
    for (int n = 0; flag && n < TABLE_ROWS_MAX; n++, flag += jvm->fields[FLAG_BYTES]) {
        char name[32];
        text_at(jvm, member(jvm, flag, FLAG_NAME, 8), name, sizeof name);
        if (!name[0] || g_str_equal(name, wanted_name))
            return name[0] && number_at(jvm, member(jvm, flag, FLAG_VALUE, 8), 1);
    }
    return false;
}

bool hotspot_read_layout(int memory_fd, int library_fd, uint64_t address, uint64_t offset,
                         HotspotLayout *layout) {
    g_autoptr(Elf) elf = elf_open(library_fd, ELF_C_READ, NULL);
    Exports exports;
    Section text;
    if (!elf || gelf_getclass(elf) != ELFCLASS64 || !section_named(elf, ".text", &text) ||
        !symbol_table_read(elf, SHT_DYNSYM, &exports.symbols, NULL))
        return false;
    exports.bias = address - offset + text.header.sh_offset - text.header.sh_addr;
    memset(layout->fields, 0xff, sizeof layout->fields);
    Jvm jvm = {memory_fd, layout->fields};
    read_table(&jvm, &exports, "Struct", layout->fields);
    read_table(&jvm, &exports, "Type", layout->fields);
    for (size_t i = 0; i < N_FIELDS; i++)
        if (layout->fields[i] == MISSING)
            return false;
    layout->keeps_frame_pointers = flag_is_on(&jvm, "PreserveFramePointer");
    layout->known = true;
    return true;
}

/* With dots for slashes. NULL if it cannot be read. */
static char *symbol_at(const Jvm *jvm, uint64_t symbol) {
    size_t length = member(jvm, symbol, SYMBOL_LENGTH, 2);
    g_autofree char *text = g_malloc0(length + 1);
    if (length == 0 || !fd_read_at(jvm->fd, text, length, symbol + jvm->fields[SYMBOL_TEXT]))
        return NULL;
    return g_strdelimit(g_steal_pointer(&text), "/", '.');
}

/* Appends the type that a descriptor starts with. Returns the rest, or NULL if it has none. */
static const char *append_type(GString *out, const char *descriptor) {
    static const char codes[] = "BCDFIJSVZ";
    static const char *const primitives[] = {"byte", "char",  "double", "float",  "int",
                                             "long", "short", "void",   "boolean"};
    size_t n_dimensions = strspn(descriptor, "[");
    const char *at = descriptor + n_dimensions;
    const char *code = *at ? strchr(codes, *at) : NULL;
    const char *last = *at == 'L' ? strchr(at, ';') : code ? at : NULL;
    if (!last)
        return NULL;
    if (code)
        g_string_append(out, primitives[code - codes]);
    else
        g_string_append_len(out, at + 1, last - at - 1);
    for (; n_dimensions > 0; n_dimensions--)
        g_string_append(out, "[]");
    return last + 1;
}

/* As in "long java.lang.Math.max(long, long)". */
static bool name_method(const Jvm *jvm, uint64_t method, JitEntry *entry) {
    uint64_t part = member(jvm, method, METHOD_CONSTANT_PART, 8);
    uint64_t pool = member(jvm, part, METHOD_POOL, 8), slots = pool + jvm->fields[POOL_BYTES];
    g_autofree char *class =
        symbol_at(jvm, member(jvm, member(jvm, pool, POOL_CLASS, 8), CLASS_NAME, 8));
    g_autofree char *name =
        symbol_at(jvm, number_at(jvm, slots + 8 * member(jvm, part, METHOD_NAME_INDEX, 2), 8));
    g_autofree char *signature =
        symbol_at(jvm, number_at(jvm, slots + 8 * member(jvm, part, METHOD_SIGNATURE_INDEX, 2), 8));
    const char *close = signature && *signature == '(' ? strchr(signature, ')') : NULL;
    g_autoptr(GString) out = g_string_new(NULL);
    if (!class || !name || !close || !append_type(out, close + 1))
        return false;
    char *hidden_suffix = g_strrstr(class, "+0x");
    if (hidden_suffix)
        *hidden_suffix = '/';
    g_string_append_printf(out, " %s.%s(", class, name);
    for (const char *at = signature + 1; at != close;) {
        g_string_append(out, at > signature + 1 ? ", " : "");
        if (!(at = append_type(out, at)))
            return false;
    }
    g_snprintf(entry->name, sizeof entry->name, "%s)", out->str);
    return true;
}

typedef struct {
    uint64_t low, high, segment_map, shift;
} Heap;

/* For each segment the map tells how far to step back toward the start of its block. */
static uint64_t block_of(const Jvm *jvm, const Heap *heap, uint64_t address) {
    uint64_t segment = (address - heap->low) >> heap->shift;
    for (int n = 0; n < HOPS_MAX; n++) {
        uint8_t hop;
        if (!fd_read_at(jvm->fd, &hop, 1, heap->segment_map + segment) || hop == FREE_SEGMENT ||
            hop > segment)
            break;
        if (hop == 0)
            return heap->low + (segment << heap->shift);
        segment -= hop;
    }
    return 0;
}

/* A block that is being reused may point anywhere, even at the program's data. */
static bool read_blob_name(const Jvm *jvm, uint64_t blob, char *name) {
    text_at(jvm, member(jvm, blob, BLOB_NAME, 8), name, BLOB_NAME_BYTES);
    size_t length = 0;
    while (g_ascii_isprint(name[length]))
        length++;
    return length > 0 && length < BLOB_NAME_BYTES - 1 && name[length] == '\0';
}

static bool describe(const Jvm *jvm, const Heap *heap, uint64_t address, JitEntry *entry) {
    uint64_t block = block_of(jvm, heap, address), blob = block + jvm->fields[BLOCK_BYTES];
    uint64_t size = member(jvm, block, BLOCK_LENGTH, 4) << heap->shift;
    if (!jit_range_is_sound(block, size) || address >= block + size)
        return false;
    *entry = (JitEntry){.start = block, .size = (uint32_t)size};
    if (!read_blob_name(jvm, blob, entry->name))
        return false;
    if (g_str_has_suffix(entry->name, "nmethod")) {
        entry->id = (uint32_t)member(jvm, blob, BLOB_COMPILE_ID, 4);
        if (!name_method(jvm, member(jvm, blob, BLOB_METHOD, 8), entry) ||
            member(jvm, blob, BLOB_COMPILE_ID, 4) != entry->id)
            return false;
    }
    return member(jvm, block, BLOCK_USED, 1);
}

void hotspot_describe(int memory_fd, const HotspotLayout *layout, const uint64_t *addresses,
                      size_t n_addresses, JitEntryHandler *handle, void *data) {
    const Jvm *jvm = &(Jvm){memory_fd, layout->fields};
    uint64_t array = number_at(jvm, jvm->fields[HEAPS], 8);
    uint64_t n_heaps = member(jvm, array, ARRAY_LENGTH, 4);
    for (uint64_t h = 0; h < MIN(n_heaps, HEAPS_MAX); h++) {
        uint64_t object = number_at(jvm, member(jvm, array, ARRAY_DATA, 8) + 8 * h, 8);
        Heap heap = {
            .low = member(jvm, object + jvm->fields[HEAP_MEMORY], SPACE_LOW, 8),
            .high = member(jvm, object + jvm->fields[HEAP_MEMORY], SPACE_HIGH, 8),
            .segment_map = member(jvm, object + jvm->fields[HEAP_SEGMENT_MAP], SPACE_LOW, 8),
            .shift = member(jvm, object, HEAP_SEGMENT_SHIFT, 4) % 32,
        };
        uint64_t from = heap.low;
        for (size_t i = 0; i < n_addresses && addresses[i] < heap.high; i++) {
            JitEntry entry;
            if (addresses[i] < from || !describe(jvm, &heap, addresses[i], &entry))
                continue;
            handle(&entry, data);
            from = entry.start + entry.size;
        }
    }
}

uint32_t hotspot_count_collections(int memory_fd, const HotspotLayout *layout) {
    const Jvm *jvm = &(Jvm){memory_fd, layout->fields};
    return (uint32_t)member(jvm, number_at(jvm, jvm->fields[JAVA_HEAP], 8), N_COLLECTIONS, 4);
}
