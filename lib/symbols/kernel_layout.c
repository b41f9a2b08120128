#include "lib/symbols/kernel_layout.h"

#define FIRST_SECTION_ADDRESS 0x10000 /* DWARF takes 0 for code that the linker dropped */

struct KernelLayout {
    const SymbolIndex *index;
    Elf *elf;
    SymbolTable table;
    GHashTable *numbers; /* from a name to its symbol's number; to 0 if several have it */
    uint64_t text;       /* the address of _text; 0 in a module */
};

static bool is_relocatable(Elf *elf) {
    GElf_Ehdr header;
    return gelf_getehdr(elf, &header) && header.e_type == ET_REL;
}

static uint64_t symbol_address(Elf *elf, const GElf_Sym *symbol) {
    GElf_Shdr section;
    bool relative =
        is_relocatable(elf) && gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section);
    return symbol->st_value + (relative ? section.sh_addr : 0);
}

/* 0 for the kinds that lines do not depend on. */
static size_t relocation_size(uint16_t machine, uint64_t type) {
    if (machine == EM_X86_64)
        return type == R_X86_64_64 ? 8 : type == R_X86_64_32 ? 4 : 0;
    return type == R_AARCH64_ABS64 ? 8 : type == R_AARCH64_ABS32 ? 4 : 0;
}

static bool relocate(Elf *elf, uint16_t machine, const SymbolTable *table,
                     const Section *relocations, Elf_Data *target, GError **error) {
    Elf_Data *data = elf_getdata(relocations->handle, NULL);
    if (!data || !target)
        return FAIL(error, ERROR_DAMAGED, "its section %s cannot be read", relocations->name);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
        size_t size = relocation_size(machine, GELF_R_TYPE(relocation.r_info));
        GElf_Sym symbol;
        if (size == 0)
            continue;
        if (target->d_size < size || relocation.r_offset > target->d_size - size ||
            !gelf_getsym(table->symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            return FAIL(error, ERROR_DAMAGED, "its section %s is damaged", relocations->name);
        uint64_t value = GUINT64_TO_LE(symbol_address(elf, &symbol) + relocation.r_addend);
        memcpy((char *)target->d_buf + relocation.r_offset, &value, size);
    }
    return true;
}

static void place_sections(Elf *elf) {
    uint64_t address = FIRST_SECTION_ADDRESS;
    for (Section section = {0}; section_next(elf, &section);) {
        if (section.header.sh_flags & SHF_ALLOC) {
            section.header.sh_addr = address;
            address += section.header.sh_size + 1;
            gelf_update_shdr(section.handle, &section.header);
        }
    }
}

bool kernel_module_relocate(Elf *elf, GError **error) {
    GElf_Ehdr header;
    /* dwz writes its shared files as relocatable too, but they have nothing to relocate. */
    Section section;
    if (!is_relocatable(elf) || !section_of_type(elf, SHT_SYMTAB, &section))
        return true;
    gelf_getehdr(elf, &header);
    if (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64)
        return FAIL(error, ERROR_UNSUPPORTED, "modules have lines on x86-64 and arm64 only");
    SymbolTable table;
    if (!symbol_table_read(elf, SHT_SYMTAB, &table, error))
        return false;
    place_sections(elf);
    for (section = (Section){0}; section_next(elf, &section);) {
        Section target;
        if (section.header.sh_type == SHT_RELA &&
            section_at(elf, section.header.sh_info, &target) &&
            target.header.sh_type != SHT_NOBITS && g_str_has_prefix(target.name, ".debug_") &&
            !relocate(elf, header.e_machine, &table, &section, elf_getdata(target.handle, NULL),
                      error))
            return false;
    }
    return true;
}

KernelLayout *kernel_layout_new(Elf *elf, const SymbolIndex *index, GError **error) {
    SymbolTable table;
    if (!symbol_table_read(elf, SHT_SYMTAB, &table, error))
        return NULL;
    KernelLayout *layout = g_new0(KernelLayout, 1);
    *layout = (KernelLayout){index, elf, table, g_hash_table_new(g_str_hash, g_str_equal), 0};
    for (size_t i = 1; i < table.count; i++) {
        GElf_Sym symbol;
        const char *name = symbol_table_get(&table, i, &symbol);
        if (!name || symbol.st_shndx == SHN_UNDEF)
            continue;
        bool repeated = g_hash_table_contains(layout->numbers, name);
        g_hash_table_insert(layout->numbers, (char *)name, GSIZE_TO_POINTER(repeated ? 0 : i));
        if (g_str_equal(name, "_text"))
            layout->text = symbol.st_value;
    }
    return layout;
}

void kernel_layout_free(KernelLayout *layout) {
    if (layout)
        g_hash_table_unref(layout->numbers);
    g_free(layout);
}

bool kernel_layout_address(const KernelLayout *layout, uint64_t offset, uint64_t *address) {
    const Symbol *saved = symbol_index_find(layout->index, offset);
    void *number;
    if (!saved || !g_hash_table_lookup_extended(
                      layout->numbers, symbol_index_name(layout->index, saved), NULL, &number))
        return false;
    /* The kernel proper moves as a whole, which also places functions that share a name. */
    *address = layout->text + offset;
    GElf_Sym symbol;
    if (!symbol_table_get(&layout->table, GPOINTER_TO_SIZE(number), &symbol))
        return layout->text != 0;
    uint64_t start = symbol_address(layout->elf, &symbol), into = offset - saved->address;
    if (layout->text)
        return start + into == *address;
    *address = start + into;
    return into < symbol.st_size;
}
