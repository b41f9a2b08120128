/* Copies an image's bare code (see bare_code.h), and marks the well-known pieces of C libraries
 * whose frames neither their tables nor their instructions tell. */
#pragma once

#include <gelf.h>

#include "lib/unwind/cfi_writer.h"

#define BARE_CODE_MAX_BYTES (16 << 20)
#define BARE_PIECES_MAX 262144

/* `code` has a FilePart for each stretch of the image's code, and `described` a Range for each
 * function that has rules. Sorts both. Code past the caps is listed but not copied, and so is
 * that of a file which some may run but not read. */
void cfi_bare_extract(Elf *elf, int fd, GArray *code, GArray *described, CfiWriter *writer);
