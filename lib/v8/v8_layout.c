#include "lib/v8/v8_layout.h"

#include "lib/symbols/elf_sections.h"

#define BUILTINS_MIN_BYTES (512 << 10)
#define BUILTINS_MAX_BYTES (16 << 20)
#define FUNCTION_MAX_BYTES 8192
#define FROM_SYMBOL UINT32_MAX
#define NO_TYPE 0x10000

static const struct {
    uint32_t major, minor;
} versions[] = {{10, 2}, {11, 3}, {12, 4}, {13, 6}}; /* Node.js 18, 20, 22 and 24 */

#define S FROM_SYMBOL
/* A symbol's name goes on with the type of its field, which differs between versions. */
static const struct {
    const char *prefix, *other_prefix;
    uint32_t by_version[G_N_ELEMENTS(versions)];
} sources[V8_N_FIELDS] = {
    [V8_TYPE_BYTECODE] = {"type_BytecodeArray__", NULL, {S, S, S, S}},
    [V8_TYPE_CODE] = {"type_Code__", NULL, {S, S, S, S}},
    [V8_TYPE_CODE_HEADER] = {"type_InstructionStream__", NULL, {NO_TYPE, S, S, S}},
    [V8_TYPE_DEBUG_INFO] = {"type_DebugInfo__", NULL, {S, S, NO_TYPE, NO_TYPE}},
    [V8_TYPE_FUNCTION] = {"type_SharedFunctionInfo__", NULL, {S, S, S, S}},
    [V8_TYPE_FUNCTION_WRAPPER] = {"type_SharedFunctionInfoWrapper__",
                                  NULL,
                                  {NO_TYPE, NO_TYPE, NO_TYPE, S}},
    [V8_TYPE_INTERPRETER_DATA] = {"type_InterpreterData__", NULL, {S, S, S, S}},
    [V8_TYPE_SCOPE] = {"type_ScopeInfo__", NULL, {S, S, S, S}},
    [V8_TYPE_SCRIPT] = {"type_Script__", NULL, {S, S, S, S}},
    [V8_TYPE_WEAK_LIST] = {"type_WeakArrayList__", NULL, {S, S, S, S}},
    [V8_TYPE_BYTES] = {"type_ByteArray__", NULL, {S, S, S, S}},
    [V8_TYPE_TRUSTED_BYTES] = {"type_TrustedByteArray__", NULL, {NO_TYPE, NO_TYPE, S, S}},
    [V8_BYTECODE_DATA] = {"class_BytecodeArray__data__", NULL, {S, S, S, S}},
    [V8_BYTECODE_POSITIONS] = {NULL, NULL, {32, 32, 24, 24}},
    [V8_CLOSURE_FUNCTION] = {"class_JSFunction__shared__", NULL, {S, S, S, S}},
    [V8_CODE_DATA] = {NULL, NULL, {16, 16, 8, 8}},
    [V8_CODE_FLAGS] = {"class_Code__flags__", NULL, {S, 48, S, S}},
    [V8_CODE_POSITIONS] = {NULL, NULL, {24, 24, 16, 16}},
    [V8_CODE_SIZE] = {"class_Code__instruction_size__", NULL, {S, 56, S, S}},
    [V8_CODE_HEADER_BYTES] = {"class_InstructionStream__instruction_start__",
                              "class_Code__instruction_start__uintptr_t",
                              {S, S, S, S}},
    [V8_FUNCTION_FLAGS] = {"class_SharedFunctionInfo__flags__", NULL, {S, S, S, S}},
    [V8_FUNCTION_SCOPE] = {"class_SharedFunctionInfo__name_or_scope_info__", NULL, {S, S, S, S}},
    [V8_FUNCTION_SCRIPT] = {"class_SharedFunctionInfo__script_", NULL, {S, S, S, S}},
    [V8_PAGE_METADATA] = {NULL, NULL, {0, 0, 8, 8}},
    [V8_PAGE_HEAP] = {NULL, NULL, {16, 16, 24, 64}},
    [V8_SAFEPOINTS_LENGTH] = {NULL, NULL, {0, 0, 0, 4}},
    [V8_HEAP_ISOLATE] = {NULL, NULL, {80, 80, 24, 24}},
    [V8_HEAP_STATE_BEFORE_COLLECTIONS] = {NULL, NULL, {40, 24, 24, 24}},
    [V8_DEOPT_LITERALS] = {"DeoptimizationDataLiteralArrayIndex", NULL, {2, S, S, S}},
    [V8_DEOPT_ID] = {"DeoptimizationDataOptimizationIdIndex", NULL, {5, S, S, S}},
    [V8_DEOPT_FUNCTION] = {"DeoptimizationDataSharedFunctionInfo",
                           "DeoptimizationDataWrappedSharedFunctionInfo",
                           {6, S, S, S}},
    [V8_DEOPT_INLININGS] = {"DeoptimizationDataInliningPositionsIndex", NULL, {7, S, S, S}},
    [V8_SCOPE_FIRST_LOCAL] = {"scopeinfo_idx_first_vars", NULL, {S, S, S, S}},
    [V8_SCOPE_TYPE_MODULE] = {NULL, NULL, {3, 3, 3, 5}},
    [V8_KIND_BASELINE] = {"CodeKindBaseline", NULL, {S, S, S, S}},
    [V8_FRAME_WASM] = {"frametype_WasmFrame", NULL, {S, S, S, S}},
    [V8_BYTECODE_REGISTER] = {"InterpreterBytecodeArrayRegister", NULL, {S, S, S, S}},
    [V8_BYTECODE_OFFSET_REGISTER] = {"InterpreterBytecodeOffsetRegister", NULL, {S, S, S, S}},
};
#undef S

typedef enum {
    MAJOR,
    MINOR,
    TAGGED_SIZE,
    MARK_COMPACT,
    BYTECODE_SIZES,
    NODE_API,
    N_NAMED,
} Named;

static const char *const names[N_NAMED] = {
    [MAJOR] = "_ZN2v88internal7Version6major_E",
    [MINOR] = "_ZN2v88internal7Version6minor_E",
    [TAGGED_SIZE] = "v8dbg_TaggedSize",
    [MARK_COMPACT] = "_ZN2v88internal4Heap11MarkCompactEv",
    [BYTECODE_SIZES] = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
    [NODE_API] = "node_module_register",
};

/* One that was not found has no section. */
typedef struct {
    GElf_Sym named[N_NAMED], fields[V8_N_FIELDS];
} Symbols;

static void find_symbols(Elf *elf, uint32_t type, Symbols *symbols) {
    SymbolTable table;
    if (!symbol_table_read(elf, type, &table, NULL))
        return;
    for (size_t i = 0; i < table.count; i++) {
        GElf_Sym symbol;
        const char *name = symbol_table_get(&table, i, &symbol);
        if (!name || symbol.st_shndx == SHN_UNDEF)
            continue;
        for (Named named = 0; named < N_NAMED; named++)
            if (g_str_equal(name, names[named]))
                symbols->named[named] = symbol;
        if (!g_str_has_prefix(name, "v8dbg_"))
            continue;
        name += strlen("v8dbg_");
        for (V8Field field = 0; field < V8_N_FIELDS; field++)
            if ((sources[field].prefix && g_str_has_prefix(name, sources[field].prefix)) ||
                (sources[field].other_prefix &&
                 g_str_has_prefix(name, sources[field].other_prefix)))
                symbols->fields[field] = symbol;
    }
}

/* Of bytes that the file has; 0 otherwise. */
static uint64_t file_offset(Elf *elf, uint64_t address, size_t size) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz &&
            size <= segment.p_filesz - (address - segment.p_vaddr))
            return segment.p_offset + address - segment.p_vaddr;
    return 0;
}

static const uint8_t *bytes_at(Elf *elf, uint64_t address, size_t size) {
    uint64_t offset = file_offset(elf, address, size);
    Elf_Data *data = offset ? elf_getdata_rawchunk(elf, (int64_t)offset, size, ELF_T_BYTE) : NULL;
    return data ? data->d_buf : NULL;
}

static uint32_t word_of(const uint8_t *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* A variable that starts as 0 has no bytes in the file. */
static uint32_t word_at(Elf *elf, uint64_t address) {
    const uint8_t *bytes = bytes_at(elf, address, sizeof(uint32_t));
    return bytes ? word_of(bytes) : 0;
}

size_t v8_find_dispatch(const uint8_t *code, size_t size) {
    /* The call, and then the load of the bytecode array from the frame. */
#if defined(__aarch64__)
    static const uint8_t pattern[] = {0x40, 0x00, 0x3f, 0xd6, 0xb4, 0x03, 0x5e, 0xf8};
#else
    static const uint8_t pattern[] = {0xff, 0xd1, 0x4c, 0x8b, 0x65, 0xe0};
#endif
    const uint8_t *found = memmem(code, size, pattern, sizeof pattern);
    return found ? (size_t)(found - code) + sizeof pattern - 4 : 0;
}

static bool try_as_builtins(Elf *elf, uint64_t start, uint64_t end, V8Layout *layout) {
    size_t size = end - start;
    const uint8_t *code = size <= BUILTINS_MAX_BYTES ? bytes_at(elf, start, size) : NULL;
    layout->builtins_start = file_offset(elf, start, size);
    layout->builtins_end = layout->builtins_start + size;
    for (size_t n = 0, at = 0, further;
         code && n < V8_DISPATCHES_MAX && (further = v8_find_dispatch(code + at, size - at)); n++) {
        at += further;
        layout->dispatches[n] = layout->builtins_start + at;
    }
    return layout->dispatches[0] != 0;
}

/* A stripped file has no symbol for the builtins. They are the long stretch without unwind data
 * that has the interpreter in it. */
static bool find_builtins(Elf *elf, V8Layout *layout) {
    static const uint8_t usual_encodings[] = {1, 0x1b, 0x03, 0x3b};
    const size_t header_bytes = 12, row_bytes = 8, length_in_entry = 12;
    Section section;
    Elf_Data *index =
        section_named(elf, ".eh_frame_hdr", &section) ? section_read(&section, NULL) : NULL;
    if (!index || index->d_size < header_bytes ||
        memcmp(index->d_buf, usual_encodings, sizeof usual_encodings) != 0)
        return false;
    const uint8_t *row = (const uint8_t *)index->d_buf + header_bytes;
    uint64_t base = section.header.sh_addr;
    unsigned n_tries = 0;
    for (size_t n = (index->d_size - header_bytes) / row_bytes; n > 1; n--, row += row_bytes) {
        uint64_t start = base + (uint64_t)(int32_t)word_of(row);
        uint64_t next = base + (uint64_t)(int32_t)word_of(row + row_bytes);
        if (next - start < BUILTINS_MIN_BYTES || ++n_tries > 8)
            continue;
        uint64_t entry = base + (uint64_t)(int32_t)word_of(row + 4);
        if (try_as_builtins(elf, start + word_at(elf, entry + length_in_entry), next, layout))
            return true;
    }
    return false;
}

#if defined(__aarch64__)
/* The offset of the 32-bit field that is incremented by an addition at `at`; or 0. */
static uint32_t incremented_field(const uint8_t *code, size_t size, size_t at) {
    const size_t reach = 8 * sizeof(uint32_t);
    uint32_t add = word_of(code + at), load = 0;
    if (at % 4 != 0 || (add & 0xfffffc00) != 0x11000400)
        return 0;
    for (size_t i = at - MIN(at, reach); i < at; i += 4)
        if ((word_of(code + i) & 0xffc0001f) == (0xb9400000 | (add >> 5 & 31)))
            load = word_of(code + i);
    for (size_t i = at + 4; load && i + 4 <= MIN(size, at + reach); i += 4)
        if (word_of(code + i) == (0xb9000000 | (load & 0x3fffe0) | (add & 31)))
            return (load >> 10 & 0xfff) * 4;
    return 0;
}
#else
/* Likewise, for `incl offset(%reg)` and `addl $1, offset(%reg)`. */
static uint32_t incremented_field(const uint8_t *code, size_t size, size_t at) {
    const uint8_t *opcode = code + at;
    if (at == 0 || size - at < 8 || (opcode[-1] & 0xf8) == 0x48 || (opcode[1] & 0xf8) != 0x80)
        return 0;
    const uint8_t *offset = opcode + (opcode[1] == 0x84 ? 3 : 2);
    bool increments = *opcode == 0xff || (*opcode == 0x83 && offset[4] == 1);
    return increments && word_of(offset) < 0x4000 ? word_of(offset) : 0;
}
#endif

/* Heap::MarkCompact() increments one 32-bit field. */
static uint32_t find_collections(Elf *elf, const GElf_Sym *function) {
    size_t size = function->st_size;
    const uint8_t *code =
        size <= FUNCTION_MAX_BYTES ? bytes_at(elf, function->st_value, size) : NULL;
    uint32_t found = 0;
    for (size_t at = 0; code && at + 4 <= size; at++) {
        uint32_t offset = incremented_field(code, size, at);
        if (offset && found && offset != found)
            return 0;
        found = offset ? offset : found;
    }
    return found;
}

static bool read_bytecode_sizes(Elf *elf, const GElf_Sym *symbol, V8Layout *layout) {
    size_t n = symbol->st_size / 3;
    const uint8_t *sizes =
        n > 0 && n <= V8_BYTECODES_MAX ? bytes_at(elf, symbol->st_value, 3 * n) : NULL;
    for (size_t scale = 0; sizes && scale < 3; scale++)
        memcpy(layout->bytecode_sizes[scale], sizes + scale * n, n);
    return sizes;
}

static bool read_fields(Elf *elf, const Symbols *symbols, size_t version, uint32_t *fields) {
    for (V8Field field = 0; field < V8_N_FIELDS; field++) {
        const GElf_Sym *symbol = &symbols->fields[field];
        fields[field] = sources[field].by_version[version];
        if (fields[field] == FROM_SYMBOL && !symbol->st_shndx)
            return false;
        if (fields[field] == FROM_SYMBOL)
            fields[field] = word_at(elf, symbol->st_value);
    }
    if (fields[V8_TYPE_CODE_HEADER] == NO_TYPE)
        fields[V8_TYPE_CODE_HEADER] = fields[V8_TYPE_CODE];
    fields[V8_HEAP_COLLECTIONS] = find_collections(elf, &symbols->named[MARK_COMPACT]);
    return fields[V8_HEAP_COLLECTIONS] != 0;
}

bool v8_layout_read(Elf *elf, V8Layout *layout, GString *why) {
    Symbols symbols = {0};
    *layout = (V8Layout){0};
    find_symbols(elf, SHT_DYNSYM, &symbols);
    if (!symbols.named[MARK_COMPACT].st_shndx || !symbols.named[BYTECODE_SIZES].st_shndx)
        find_symbols(elf, SHT_SYMTAB, &symbols);
    if (!symbols.named[MAJOR].st_shndx && !symbols.named[NODE_API].st_shndx)
        return false;

    uint32_t major = word_at(elf, symbols.named[MAJOR].st_value);
    uint32_t minor = word_at(elf, symbols.named[MINOR].st_value);
    size_t version = 0;
    while (version < G_N_ELEMENTS(versions) &&
           (versions[version].major != major || versions[version].minor != minor))
        version++;
    const GElf_Sym *tagged_size = &symbols.named[TAGGED_SIZE];
    if (!symbols.named[MAJOR].st_shndx || !tagged_size->st_shndx)
        g_string_assign(why, "its V8 lacks the symbols that Node.js has for debuggers");
    else if (version == G_N_ELEMENTS(versions))
        g_string_printf(why, "it has V8 %u.%u, and only that of Node.js 18, 20, 22 or 24 is known",
                        major, minor);
    else if (word_at(elf, tagged_size->st_value) != sizeof(uint64_t))
        g_string_assign(why, "its V8 compresses pointers");
    else if (!read_fields(elf, &symbols, version, layout->fields) ||
             !read_bytecode_sizes(elf, &symbols.named[BYTECODE_SIZES], layout))
        g_string_assign(why, "it is stripped of V8's symbols, or built in an unknown way");
    else if (!find_builtins(elf, layout))
        g_string_assign(why, "V8's interpreter was not found in it");
    return why->len == 0;
}
