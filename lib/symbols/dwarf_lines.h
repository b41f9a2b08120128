/* Source lines and inlined functions by address.
 *
 * libdw finds a unit only through .debug_aranges, which clang omits, so the units' own ranges are
 * indexed here. A unit's line table and its functions are each decoded at their first use. */
#pragma once

#include "lib/symbols/dwarf_file.h"
#include "lib/symbols/names.h"

typedef struct DwarfLines DwarfLines;

/* Borrows `file`. */
DwarfLines *dwarf_lines_new(const DwarfFile *file);
void dwarf_lines_free(DwarfLines *lines);

/* As image_names_line() and image_names_inlined(). */
SourceLine dwarf_lines_find(DwarfLines *lines, uint64_t address);
size_t dwarf_lines_inlined(DwarfLines *lines, uint64_t address, SourceLine *frames, size_t max);

/* What was found missing in the look-ups so far, with the remedy; or NULL. */
const char *dwarf_lines_notice(const DwarfLines *lines);
