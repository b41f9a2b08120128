/* Go's runtime needs a table of its functions for stack traces, so stripping leaves that table.
 * Read for 64-bit programs of Go 1.18 and later. */
#pragma once

#include "lib/symbols/dwarf_input.h"
#include "lib/symbols/elf_sections.h"

/* The start of runtime.pcHeader. The last five count from the header. */
typedef struct {
    uint32_t magic;
    uint8_t padding[2], instruction_size, pointer_size;
    uint64_t n_functions, n_files, text;
    uint64_t names_at, units_at, files_at, values_at, functions_at;
} GoHeader;

typedef struct {
    GoHeader header;
    const uint8_t *bytes; /* which last as long as the file is open */
    size_t size;
} GoTable;

typedef struct {
    const char *name;    /* "" if its record is damaged */
    uint32_t start, end; /* from the header's `text` */
    /* Pairs of varints: a change in the frame's size, and for how many instructions it holds. */
    Input frame_sizes;
    bool is_outermost, writes_sp;
} GoFunction;

/* The section that has the table, if there is one. */
bool go_table_find(Elf *elf, Section *section);
/* False for a table of another form too. */
bool go_table_read(Elf *elf, GoTable *table);
GoFunction go_table_function(const GoTable *table, uint64_t number);
