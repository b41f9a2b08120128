/* Source lines and inlined functions by address.
 *
 * One pass over .debug_line notes which addresses each sequence covers, in 64 bytes. A sequence's
 * rows are decoded at its first use. The far larger .debug_info is read only for inlined functions,
 * for code that several functions share, and for the compiler's folder before DWARF 5. */
#pragma once

#include "lib/lines/dwarf_file.h"
#include "lib/lines/names.h"

typedef struct DwarfLines DwarfLines;

/* Borrows both. Where functions share their code, lines are those of the one that `index` names.
 * It is NULL if its addresses are not the file's. */
DwarfLines *dwarf_lines_new(DwarfFile *file, const SymbolIndex *index);
void dwarf_lines_free(DwarfLines *lines);

/* As image_names_line() and the functions after it in names.h. */
SourceLine dwarf_lines_find(DwarfLines *lines, uint64_t address);
size_t dwarf_lines_inlined(DwarfLines *lines, uint64_t address, SourceLine *frames, size_t max);
bool dwarf_lines_declares_noreturn(DwarfLines *lines, uint64_t address, const char *function);
SourceMatch dwarf_lines_match_source(const DwarfLines *lines, const char *file, const uint8_t *md5);

/* What was found missing in the look-ups so far, with the remedy; or NULL. */
const char *dwarf_lines_notice(const DwarfLines *lines);
