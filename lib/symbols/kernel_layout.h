/* Relates the offsets of the kernel or a module to the addresses in its debug file.
 *
 * A module's sections were laid out by the kernel that loaded it, in a way that changes between
 * versions. So nothing is assumed: an offset is placed by the function that kallsyms gave it, and
 * only if the debug file has that function, once and long enough. */
#pragma once

#include "lib/symbols/elf_sections.h"
#include "lib/symbols/index.h"

/* Gives the sections of a relocatable file addresses, and applies them to its DWARF, which must be
 * decompressed. Does nothing to any other file. */
bool kernel_module_relocate(Elf *elf, GError **error);

typedef struct KernelLayout KernelLayout;

/* Borrows both. */
KernelLayout *kernel_layout_new(Elf *elf, const SymbolIndex *index, GError **error);
void kernel_layout_free(KernelLayout *layout);
bool kernel_layout_address(const KernelLayout *layout, uint64_t offset, uint64_t *address);
