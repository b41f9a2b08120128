/* Gathers the functions of an ELF file from wherever it keeps them. */
#pragma once

#include "lib/symbols/elf_sections.h"
#include "lib/symbols/index.h"

SymbolCoverage elf_symbols_coverage(Elf *elf);

/* Where functions start by the unwind tables, which stripping leaves: uint64_t, rising. */
GArray *elf_function_starts(Elf *elf);

/* Adds .symtab, .dynsym, MiniDebugInfo and Go's table. A symbol with no size ends at the next of
 * `starts`, which may be NULL. */
bool elf_symbols_add(Elf *elf, const GArray *starts, SymbolList *list, GError **error);
/* Adds .symtab alone. */
bool elf_symbols_add_full(Elf *elf, SymbolList *list, GError **error);

/* The length of a symbol's name without its version, as in "memcpy@@GLIBC_2.14". */
size_t symbol_unversioned_length(const char *name);
