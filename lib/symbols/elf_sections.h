/* Sections of an open ELF file, for the modules of this folder. */
#pragma once

#include <gelf.h>

#include "lib/base/error.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

typedef struct {
    Elf_Scn *handle;
    GElf_Shdr header;
    const char *name; /* "" if it has none */
} Section;

/* Borrows `fd`. ERROR_UNSUPPORTED for anything but an ELF file. */
Elf *elf_open(int fd, Elf_Cmd mode, GError **error);
Elf *elf_open_memory(char *bytes, size_t size); /* NULL if they are no ELF file */

/* for (Section section = {0}; section_next(elf, &section);) */
bool section_next(Elf *elf, Section *section);
bool section_at(Elf *elf, size_t number, Section *section);
/* Both pass over a section whose bytes were stripped. */
bool section_named(Elf *elf, const char *name, Section *section);
bool section_of_type(Elf *elf, uint32_t type, Section *section);

/* The section's bytes, which last as long as the file is open. Refuses ELF_MAX_TABLE_BYTES. */
Elf_Data *section_read(const Section *section, GError **error);

static inline bool section_is_code(const Section *section) {
    return (section->header.sh_flags & SHF_EXECINSTR) && (section->header.sh_flags & SHF_ALLOC);
}

/* A symbol table with its names. */
typedef struct {
    Elf_Data *symbols, *names;
    size_t count;
} SymbolTable;

/* `type` is SHT_SYMTAB or SHT_DYNSYM. A table that the file lacks is empty. */
bool symbol_table_read(Elf *elf, uint32_t type, SymbolTable *table, GError **error);
/* Returns the symbol's name; NULL if it has none, or there is no such symbol. */
const char *symbol_table_get(const SymbolTable *table, size_t number, GElf_Sym *symbol);
