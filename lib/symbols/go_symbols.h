/* Go's runtime needs a table of its functions for stack traces, so stripping leaves that table.
 * Read for 64-bit programs of Go 1.18 and later. */
#pragma once

#include "lib/symbols/elf_sections.h"
#include "lib/symbols/index.h"

bool go_table_find(Elf *elf, Section *section);
/* Adds nothing from a table of another form. */
void go_symbols_add(Elf *elf, SymbolList *list);
