/* A copy of the parts of an ELF file that its functions' names are read from. */
#pragma once

#include "lib/base/units.h"
#include "lib/symbols/elf_sections.h"

#define ELF_TABLES_MAX_BYTES (128 * MIB)

/* A file in memory with the headers and tables at their offsets, and holes for the bulk of code,
 * data and DWARF. `with_code` adds all that is loaded, and call-frame information. -1 if that is
 * too much, or cannot be read. */
int elf_tables_copy(Elf *elf, int fd, bool with_code);
