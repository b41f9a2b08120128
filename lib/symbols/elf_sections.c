#include "lib/symbols/elf_sections.h"

#include <errno.h>

#include "lib/base/files.h"
#include "lib/symbols/elf_image.h"

/* With these escapes a header claims up to 2^32 sections or segments, and libelf allocates for
 * each. No linker gives a program that many. */
static bool has_extended_counts(const Elf64_Ehdr *wide) {
    Elf32_Ehdr narrow;
    memcpy(&narrow, wide, sizeof narrow);
    if (wide->e_ident[EI_CLASS] == ELFCLASS32)
        return (narrow.e_shoff && !narrow.e_shnum) || narrow.e_phnum == PN_XNUM;
    return (wide->e_shoff && !wide->e_shnum) || wide->e_phnum == PN_XNUM;
}

Elf *elf_open(int fd, Elf_Cmd mode, GError **error) {
    Elf64_Ehdr header;
    if (!fd_read_at(fd, &header, sizeof header, 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
        error_set(error, ERROR_UNSUPPORTED, "not an ELF file");
        return NULL;
    }
    if (has_extended_counts(&header)) {
        error_set(error, ERROR_UNSUPPORTED, "more than %d sections or segments", SHN_LORESERVE - 1);
        return NULL;
    }
    elf_version(EV_CURRENT);
    g_autoptr(Elf) elf = elf_begin(fd, mode, NULL);
    if (!elf || elf_kind(elf) != ELF_K_ELF) {
        error_set(error, ERROR_UNSUPPORTED, "not an ELF file of a known class");
        return NULL;
    }
    return g_steal_pointer(&elf);
}

Elf *elf_open_memory(char *bytes, size_t size) {
    Elf64_Ehdr header;
    if (size < sizeof header)
        return NULL;
    memcpy(&header, bytes, sizeof header);
    return has_extended_counts(&header) ? NULL : elf_memory(bytes, size);
}

static const char *section_name(Elf *elf, const GElf_Shdr *header) {
    size_t number;
    GElf_Shdr names;
    bool readable = elf_getshdrstrndx(elf, &number) == 0 &&
                    gelf_getshdr(elf_getscn(elf, number), &names) && names.sh_size <= 16 * MIB &&
                    !(names.sh_flags & SHF_COMPRESSED);
    const char *name = readable ? elf_strptr(elf, number, header->sh_name) : NULL;
    return name ? name : "";
}

bool section_at(Elf *elf, size_t number, Section *section) {
    section->handle = elf_getscn(elf, number);
    if (!section->handle || !gelf_getshdr(section->handle, &section->header))
        return false;
    section->name = section_name(elf, &section->header);
    return true;
}

bool section_next(Elf *elf, Section *section) {
    return section_at(elf, section->handle ? elf_ndxscn(section->handle) + 1 : 1, section);
}

bool section_named(Elf *elf, const char *name, Section *section) {
    for (*section = (Section){0}; section_next(elf, section);)
        if (section->header.sh_type != SHT_NOBITS && g_str_equal(section->name, name))
            return true;
    return false;
}

bool section_of_type(Elf *elf, uint32_t type, Section *section) {
    for (*section = (Section){0}; section_next(elf, section);)
        if (section->header.sh_type == type)
            return true;
    return false;
}

Elf_Data *section_read(const Section *section, GError **error) {
    if (section->header.sh_size > ELF_MAX_TABLE_BYTES) {
        error_set(error, ERROR_UNSUPPORTED, "section %zu is larger than %d MiB",
                  elf_ndxscn(section->handle), (int)(ELF_MAX_TABLE_BYTES / MIB));
        return NULL;
    }
    errno = 0;
    Elf_Data *data = elf_getdata(section->handle, NULL);
    if (!data && errno == ENOMEM) {
        error_set(error, ERROR_UNSUPPORTED, "section %zu does not fit in memory",
                  elf_ndxscn(section->handle));
        return NULL;
    }
    if (data && (data->d_buf || data->d_size == 0))
        return data;
    error_set(error, ERROR_DAMAGED, "section %zu cannot be read: the file is cut short or damaged",
              elf_ndxscn(section->handle));
    return NULL;
}

bool symbol_table_read(Elf *elf, uint32_t type, SymbolTable *table, GError **error) {
    *table = (SymbolTable){0};
    Section symbols, names;
    if (!section_of_type(elf, type, &symbols))
        return true;
    if (!section_at(elf, symbols.header.sh_link, &names))
        return FAIL(error, ERROR_DAMAGED, "a symbol table has no names");
    if (!(table->symbols = section_read(&symbols, error)) ||
        !(table->names = section_read(&names, error)))
        return false;
    if (table->names->d_size && ((char *)table->names->d_buf)[table->names->d_size - 1] != '\0')
        return FAIL(error, ERROR_DAMAGED, "the names of a symbol table do not end");
    table->count = table->symbols->d_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT);
    return true;
}

const char *symbol_table_get(const SymbolTable *table, size_t number, GElf_Sym *symbol) {
    if (number >= table->count || !gelf_getsym(table->symbols, (int)number, symbol) ||
        symbol->st_name >= table->names->d_size)
        return NULL;
    const char *name = (char *)table->names->d_buf + symbol->st_name;
    return *name ? name : NULL;
}
