/* Tells where a file's symbol table gives one piece of code the names of several functions. Those
 * are aliases that the source asked for, or twins: identical functions that a compiler or linker
 * folded into one. */
#pragma once

#include "lib/symbols/elf_sections.h"

/* The addresses, as a set of uint64_t *. Names that are plainly of one function do not count. */
GHashTable *aliases_find(Elf *elf);

/* Whether two linker names are of one function in the source: "f" and "f.cold", or the variants of
 * a C++ constructor. */
bool aliases_are_one_function(const char *a, const char *b);

/* False if the file was linked by GNU ld, which never folds. */
bool aliases_may_be_folded(Elf *elf);
