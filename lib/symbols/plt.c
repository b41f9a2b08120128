#include "lib/symbols/plt.h"

#include "lib/base/files.h"
#include "lib/symbols/elf_image.h"
#include "lib/symbols/elf_symbols.h"

typedef struct {
    uint64_t slot; /* first, as the key */
    uint64_t address, size;
    const char *name;
    uint64_t resolver; /* where the slot is filled by an ifunc */
} Stub;

typedef struct {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
} Code;

static uint32_t word_at(const Code *code, size_t at) {
    uint32_t word = 0;
    if (at + sizeof word <= code->size)
        memcpy(&word, code->bytes + at, sizeof word);
    return GUINT32_FROM_LE(word);
}

/* [endbr64] [mov $n, %r11d] [bnd] jmp *slot(%rip), in 8 bytes or 16. */
static bool decode_x86_64_jump(const Code *code, size_t at, uint64_t *slot) {
    at += word_at(code, at) == 0xfa1e0ff3 ? 4 : 0;
    at += (word_at(code, at) & 0xffff) == 0xbb41 ? 6 : 0;
    at += (word_at(code, at) & 0xff) == 0xf2 ? 1 : 0;
    *slot = code->address + at + 6 + (uint64_t)(int32_t)word_at(code, at + 2);
    return (word_at(code, at) & 0xffff) == 0x25ff;
}

static bool decode_x86_64(const Code *code, size_t at, Stub *stub) {
    uint64_t next;
    if (at % 8 != 0 || !decode_x86_64_jump(code, at, &stub->slot))
        return false;
    stub->size =
        (word_at(code, at + 4) >> 16 == 0x9066 || decode_x86_64_jump(code, at + 8, &next)) ? 8 : 16;
    return true;
}

/* [bti c] adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; [autia1716] br x17 */
static bool decode_arm64(const Code *code, size_t at, Stub *stub) {
    size_t first = at + (word_at(code, at) == 0xd503245f ? 4 : 0);
    uint32_t adrp = word_at(code, first), ldr = word_at(code, first + 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return false;
    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    pages -= (pages & 0x100000) << 1;
    stub->slot = (((code->address + first) >> 12) + pages) * 4096 + (ldr >> 10 & 0xfff) * 8;
    stub->size = first - at + (word_at(code, first + 12) == 0xd61f0220 ? 16 : 20);
    return true;
}

typedef struct {
    uint16_t machine;
    bool (*decode)(const Code *code, size_t at, Stub *stub);
    uint32_t jump_slot, glob_dat, irelative;
} Architecture;

static const Architecture architectures[] = {
    {EM_X86_64, decode_x86_64, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE},
    {EM_AARCH64, decode_arm64, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE},
};

static const Architecture *architecture_of(Elf *elf) {
    GElf_Ehdr file;
    if (!gelf_getehdr(elf, &file) || file.e_ident[EI_CLASS] != ELFCLASS64 ||
        file.e_ident[EI_DATA] != ELFDATA2LSB)
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(architectures); i++)
        if (architectures[i].machine == file.e_machine)
            return &architectures[i];
    return NULL;
}

static bool find_stubs(Elf *elf, const Architecture *architecture, GArray *stubs, GError **error) {
    uint64_t bytes = 0;
    for (Section section = {0}; section_next(elf, &section);) {
        if (section.header.sh_type != SHT_PROGBITS || !section_is_code(&section) ||
            !(g_str_has_prefix(section.name, ".plt") || g_str_equal(section.name, ".iplt")))
            continue;
        if (section.header.sh_size > 16 * MIB - bytes)
            return FAIL(error, ERROR_UNSUPPORTED, "the PLT is larger than 16 MiB");
        bytes += section.header.sh_size;
        Elf_Data *data = section_read(&section, error);
        if (!data)
            return false;
        Code code = {data->d_buf, data->d_size, section.header.sh_addr};
        for (size_t at = 0; at < code.size;) {
            Stub stub = {.address = code.address + at};
            if (!architecture->decode(&code, at, &stub)) {
                at += 4;
                continue;
            }
            stub.size = MIN(stub.size, code.size - at);
            g_array_append_val(stubs, stub);
            at += stub.size;
        }
    }
    return true;
}

static void apply_relocation(const Architecture *architecture, const Elf64_Rela *relocation,
                             const SymbolTable *dynamic, GHashTable *by_slot) {
    uint64_t info = GUINT64_FROM_LE(relocation->r_info), type = ELF64_R_TYPE(info);
    if (type != architecture->jump_slot && type != architecture->glob_dat &&
        type != architecture->irelative)
        return;
    uint64_t slot = GUINT64_FROM_LE(relocation->r_offset);
    Stub *stub = g_hash_table_lookup(by_slot, &slot);
    GElf_Sym symbol;
    if (stub && type == architecture->irelative)
        stub->resolver = GUINT64_FROM_LE(relocation->r_addend);
    else if (stub)
        stub->name = symbol_table_get(dynamic, ELF64_R_SYM(info), &symbol);
}

/* Streams them: a large library has megabytes of relocations, and few that matter here. */
static bool read_relocations(Elf *elf, int fd, const Architecture *architecture, GArray *stubs,
                             GError **error) {
    SymbolTable dynamic;
    if (!symbol_table_read(elf, SHT_DYNSYM, &dynamic, error))
        return false;
    g_autoptr(GHashTable) by_slot = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (guint i = 0; i < stubs->len; i++)
        g_hash_table_add(by_slot, &g_array_index(stubs, Stub, i));

    uint64_t bytes = 0;
    for (Section section = {0}; section_next(elf, &section);) {
        if (section.header.sh_type != SHT_RELA || !(section.header.sh_flags & SHF_ALLOC))
            continue;
        if (section.header.sh_size > ELF_MAX_TABLE_BYTES - bytes)
            return FAIL(error, ERROR_UNSUPPORTED, "the relocations are larger than %d MiB",
                        (int)(ELF_MAX_TABLE_BYTES / MIB));
        bytes += section.header.sh_size;
        Elf64_Rela chunk[1024];
        for (uint64_t at = 0; at < section.header.sh_size; at += sizeof chunk) {
            size_t size = MIN(sizeof chunk, section.header.sh_size - at);
            if (!fd_read_at(fd, chunk, size, section.header.sh_offset + at))
                return FAIL(error, ERROR_DAMAGED, "the relocations cannot be read");
            for (size_t i = 0; i < size / sizeof *chunk; i++)
                apply_relocation(architecture, &chunk[i], &dynamic, by_slot);
        }
    }
    return true;
}

/* A call to an ifunc of the same file names no symbol, only the address of the resolver. */
static void name_ifuncs(Elf *elf, uint32_t type, GArray *stubs) {
    bool wanted = false;
    for (guint i = 0; i < stubs->len; i++)
        wanted |= g_array_index(stubs, Stub, i).resolver && !g_array_index(stubs, Stub, i).name;
    SymbolTable table;
    if (!wanted || !symbol_table_read(elf, type, &table, NULL))
        return;
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < table.count; i++) {
        GElf_Sym symbol;
        const char *name = symbol_table_get(&table, i, &symbol);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC)
            continue;
        /* Of aliases, `strchr` rather than `__GI_strchr`, or `index`, which is weak. */
        const char *known = g_hash_table_lookup(names, GSIZE_TO_POINTER(symbol.st_value));
        if (!known ||
            (name[0] != '_' && (known[0] == '_' || GELF_ST_BIND(symbol.st_info) != STB_WEAK)))
            g_hash_table_insert(names, GSIZE_TO_POINTER(symbol.st_value), (char *)name);
    }
    for (guint i = 0; i < stubs->len; i++) {
        Stub *stub = &g_array_index(stubs, Stub, i);
        if (stub->resolver && !stub->name)
            stub->name = g_hash_table_lookup(names, GSIZE_TO_POINTER(stub->resolver));
    }
}

bool plt_add_symbols(Elf *elf, int fd, SymbolList *list, GError **error) {
    const Architecture *architecture = architecture_of(elf);
    g_autoptr(GArray) stubs = g_array_new(FALSE, FALSE, sizeof(Stub));
    if (architecture && !find_stubs(elf, architecture, stubs, error))
        return false;
    if (stubs->len == 0)
        return true;
    if (!read_relocations(elf, fd, architecture, stubs, error))
        return false;
    name_ifuncs(elf, SHT_DYNSYM, stubs);
    name_ifuncs(elf, SHT_SYMTAB, stubs);

    g_autoptr(GString) name = g_string_new(NULL);
    for (guint i = 0; i < stubs->len && !symbol_list_overflowed(list); i++) {
        const Stub *stub = &g_array_index(stubs, Stub, i);
        if (!stub->name)
            continue;
        size_t length = symbol_unversioned_length(stub->name);
        g_string_truncate(name, 0);
        g_string_append_len(name, stub->name, MIN(length, SYMBOL_MAX_NAME - strlen(PLT_SUFFIX)));
        g_string_append(name, PLT_SUFFIX);
        symbol_list_add(list, name->str, stub->address, stub->size, 0, BINDING_GLOBAL);
    }
    return true;
}
