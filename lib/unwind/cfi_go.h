/* Unwind rules for Go, which has no .eh_frame. Its own table gives the size of the frame at every
 * instruction, and is copied as rows in the order of their addresses. */
#pragma once

#include <gelf.h>

#include "lib/unwind/cfi.h"
#include "lib/unwind/cfi_writer.h"

#define GO_ROWS_MAX (4u << 20)

/* It holds up to the next one's start. */
typedef struct {
    uint32_t start;
    uint32_t frame_bytes : 27;
    uint32_t saves_fp : 1;
    uint32_t kind : 4; /* CfiKind */
} GoRow;

/* Writes CFI_SECTION_GO, and adds a Range to `described` for the code that it covers. False if the
 * image has no such table. */
bool cfi_go_extract(Elf *elf, CfiWriter *writer, GArray *described);

/* `position` and `*end` count from the start of Go's code. Leaves CFI_NONE if it is not Go's. */
void cfi_go_find(const GoRow *rows, size_t n_rows, uint64_t position, CfiRule *rule, uint64_t *end);
