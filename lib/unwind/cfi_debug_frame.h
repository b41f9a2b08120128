/* A program that is built without unwind tables has the same rules in .debug_frame. They are
 * rewritten as an .eh_frame with a search table, so that one check and one reader serve both. */
#pragma once

#include <gelf.h>

#include "lib/unwind/cfi_writer.h"

/* Writes CFI_SECTION_DEBUG_FRAMES, and adds a Range to `described` for each function. Does neither
 * for a section that is missing, too large, or fails cfi_check(). */
void cfi_debug_frame_extract(Elf *elf, CfiWriter *writer, GArray *described);
