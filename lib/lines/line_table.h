/* Decodes a line table of .debug_line, DWARF 2 to 5, little-endian. Any bytes are safe to give.
 *
 * A table is a header, which lists files, and a program of sequences. A sequence gives the lines of
 * one stretch of code, and can be run by itself. libdw would instead expand and sort all of a table
 * to answer for one address, and mixes the rows of code that the linker dropped with the others. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define LINE_TABLE_MAX_LENGTH_BYTES 12
#define LINE_MD5_BYTES 16

typedef struct {
    uint16_t version;
    size_t program_at; /* from the table's start */

    /* Private. */
    size_t files_at;
    uint8_t offset_size, instruction_size, first_special;
    uint8_t n_operands[256], address_steps[256];
    int16_t line_steps[256];
} LineHeader;

/* The size of the table that starts with these bytes; 0 if they are too few. */
uint64_t line_table_size(const uint8_t *bytes, size_t size);
/* `bytes` start with the table, and reach at least to its program. */
bool line_header_parse(LineHeader *header, const uint8_t *bytes, size_t size);

typedef struct {
    const char *folder; /* NULL for the compiler's, before DWARF 5 */
    const char *name;   /* NULL if unknown */
    const uint8_t *md5; /* of its text, LINE_MD5_BYTES; NULL if the compiler gave none */
} LineFile;

/* The string at an offset of .debug_line_str, or else of .debug_str; or NULL. */
typedef const char *LineStrings(void *data, bool of_lines, uint64_t offset);

/* An array of LineFile, by the numbers that rows and calls use, which may point into `bytes`.
 * *compiled_in is the compiler's folder, or NULL before DWARF 5. NULL if the lists are damaged. */
GArray *line_header_files(const LineHeader *header, const uint8_t *bytes, LineStrings *strings,
                          void *data, const char **compiled_in);

typedef struct {
    uint64_t start, end; /* addresses; equal for code that was dropped or is out of order */
    size_t size;         /* of its part of the program */
    uint32_t file, line; /* of its first row, which a later one at that address may replace */
} LineSequence;

/* It holds up to the next row. */
typedef struct {
    uint32_t offset; /* from the sequence's start */
    uint32_t file, line;
    uint32_t discriminator; /* tells apart the blocks of one line */
} LineRow;

/* Runs the sequence that `bytes` start with, and appends its LineRow to `rows` unless that is NULL.
 * False if it does not end within `size`. */
bool line_sequence_run(const LineHeader *header, const uint8_t *bytes, size_t size,
                       LineSequence *sequence, GArray *rows);
