/* What only .debug_info knows: functions, inlined calls, and before DWARF 5 the compiler's folder.
 *
 * A compilation unit is found by the offset of its line table, so .debug_aranges, which clang
 * omits, is not needed. Its functions are listed at its first use, and a function's calls at its
 * own. All that is returned lasts as long as the units. */
#pragma once

#include "lib/lines/dwarf_entries.h"
#include "lib/lines/dwarf_file.h"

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
    uint64_t file;           /* of the call, as the line table numbers it; or DWARF_UNKNOWN */
    uint32_t line;           /* 0 if unknown */
    uint32_t discriminator;  /* of the call, within its line */
    bool is_from_llvm;       /* so discriminators are in LLVM's encoding */
    DwarfDeclaration declared;
};

/* The innermost at an address, or NULL. */
const DwarfCall *dwarf_units_find(DwarfUnits *units, uint64_t table, uint64_t address);

typedef struct DwarfFunction DwarfFunction;

typedef enum {
    CODE_ELSEWHERE, /* or nowhere */
    CODE_DROPPED,   /* the linker has erased its addresses */
    CODE_HERE,
} DwarfCode;

typedef struct {
    DwarfFunction *function;
    const char *linker_name, *source_name; /* either may be NULL */
    DwarfDeclaration declared;
} DwarfDefinition;

/* DwarfDefinition: all the functions that a unit defines, with code or without. NULL for no unit.
 */
const GArray *dwarf_units_definitions(DwarfUnits *units, uint64_t table);
DwarfCode dwarf_function_code(DwarfFunction *function, uint64_t address);
/* The function is call 0, and those inlined in it follow. NULL past the last. */
const DwarfCall *dwarf_function_call(DwarfFunction *function, guint number);
const DwarfCall *dwarf_function_find(DwarfFunction *function, uint64_t address); /* or NULL */

bool dwarf_units_declares_noreturn(DwarfUnits *units, uint64_t table, const char *function);

/* What was found missing or unreadable so far, with the remedy; or NULL. */
const char *dwarf_units_notice(const DwarfUnits *units);
