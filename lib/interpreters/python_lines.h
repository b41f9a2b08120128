/* Decodes the line tables of CPython's code objects: co_lnotab up to 3.9, and then co_linetable. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    unsigned minor_version;
    uint32_t first_line;
    const uint8_t *bytes;
    size_t size;
    bool is_cut; /* its end is missing */
} PythonLineTable;

/* The line of the instruction at that byte of the bytecode; 0 if it has none, or the table does not
 * reach it. A negative position is before the first instruction, and has the first line. */
uint32_t python_line_at(const PythonLineTable *table, int32_t position);
