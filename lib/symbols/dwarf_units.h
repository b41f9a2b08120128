/* What only .debug_info knows: inlined calls, and before DWARF 5 the compiler's folder.
 *
 * A compilation unit is found by the offset of its line table, so .debug_aranges, which clang
 * omits, is not needed. Its functions are listed at its first use, and a function's calls at its
 * own. */
#pragma once

#include "lib/symbols/dwarf_file.h"

typedef struct DwarfUnits DwarfUnits;

/* Borrows `file`. Where its units cannot be read, nothing is found and there is a notice. */
DwarfUnits *dwarf_units_new(DwarfFile *file);
void dwarf_units_free(DwarfUnits *units);

const char *dwarf_units_folder(const DwarfUnits *units, uint64_t table); /* NULL if unknown */

/* A function, or one inlined call of it. */
typedef struct DwarfCall DwarfCall;
struct DwarfCall {
    const char *function;    /* NULL if unknown */
    const DwarfCall *caller; /* what it is inlined in; NULL for a real function */
    uint64_t file;           /* of the call, as the line table numbers it; UINT64_MAX if unknown */
    uint32_t line;           /* 0 if unknown */
};

/* The innermost at an address, or NULL. It lasts as long as `units`. */
const DwarfCall *dwarf_units_find(DwarfUnits *units, uint64_t table, uint64_t address);

/* What was found missing so far, with the remedy; or NULL. */
const char *dwarf_units_notice(const DwarfUnits *units);
