/* The attributes of the entries of .debug_info. A function's are also sought in the entries that it
 * is an instance or the definition of, which may lie in the file that dwz shares. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#define DWARF_UNKNOWN UINT64_MAX

/* Where a function's text starts. */
typedef struct {
    uint64_t table; /* the line table that numbers `file`; or DWARF_UNKNOWN */
    uint64_t file;
    uint32_t line; /* 0 if unknown */
} DwarfDeclaration;

/* Of the entry itself. */
bool entry_number(Dwarf_Die *entry, unsigned name, Dwarf_Word *number);
const char *entry_string(Dwarf_Die *entry, unsigned name);
/* The offset of a unit's line table. */
bool entry_line_table(Dwarf_Die *unit, uint64_t *table);

/* NULL if it has none, or that cannot be read. */
const char *entry_linker_name(Dwarf_Die *function);
const char *entry_source_name(Dwarf_Die *function);
/* `table` is that of the function's own unit. */
DwarfDeclaration entry_declaration(Dwarf_Die *function, uint64_t table);
