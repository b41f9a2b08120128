/* Names the entries of a procedure linkage table, on x86-64 and arm64.
 *
 * Linkers order and size the entries as they please, so each is decoded: it jumps through a slot of
 * the global offset table, and the relocation of that slot says to what. */
#pragma once

#include "lib/symbols/elf_sections.h"
#include "lib/symbols/index.h"

/* `fd` is the file that `elf` reads. */
bool plt_add_symbols(Elf *elf, int fd, SymbolList *list, GError **error);
