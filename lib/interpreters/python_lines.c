#include "lib/interpreters/python_lines.h"

#include "lib/interpreters/python_layout.h"

#define NO_LINE_3_10 (-128)

/* The kinds of entry from 3.11 on. Those below the first keep the line. */
enum {
    KIND_ONE_LINE = 10, /* and the next two; the line advances by the difference from this */
    KIND_NO_COLUMNS = 13,
    KIND_LONG,
    KIND_NO_LINE,
};

static int signed_byte(uint8_t byte) {
    return byte < 0x80 ? byte : byte - 0x100;
}

/* Each pair says how far to advance in the bytecode, and then in lines. */
static int64_t line_before_3_10(const PythonLineTable *table, int64_t position) {
    int64_t line = table->first_line, start = 0;
    for (size_t i = 0; i + 2 <= table->size; i += 2) {
        start += table->bytes[i];
        if (start > position)
            return line;
        line += signed_byte(table->bytes[i + 1]);
    }
    return table->is_cut ? 0 : line;
}

/* Each pair has the length of a range of bytecode, and the advance in lines that applies to it. */
static int64_t line_in_3_10(const PythonLineTable *table, int64_t position) {
    int64_t line = table->first_line, end = 0;
    for (size_t i = 0; i + 2 <= table->size; i += 2) {
        int64_t advance = signed_byte(table->bytes[i + 1]);
        line += advance == NO_LINE_3_10 ? 0 : advance;
        end += table->bytes[i];
        if (end > position)
            return advance == NO_LINE_3_10 ? 0 : line;
    }
    return 0;
}

/* Six bits a byte, lowest first, and the lowest of all is the sign. */
static bool read_signed(const PythonLineTable *table, size_t place, int64_t *value) {
    uint64_t bits = 0;
    for (unsigned shift = 0; place < table->size && shift < 36; place++, shift += 6) {
        bits |= (uint64_t)(table->bytes[place] & 0x3f) << shift;
        if (!(table->bytes[place] & 0x40)) {
            *value = bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
            return true;
        }
    }
    return false;
}

/* Only the first byte of an entry has its top bit set. It holds a kind, and a length in
 * instructions of two bytes. */
static int64_t line_from_3_11(const PythonLineTable *table, int64_t position) {
    int64_t line = table->first_line, end = 0;
    for (size_t i = 0; i < table->size; i++) {
        uint8_t first = table->bytes[i];
        if (!(first & 0x80))
            continue;
        int kind = first >> 3 & 0xf;
        int64_t advance = 0;
        if (kind >= KIND_ONE_LINE && kind < KIND_NO_COLUMNS)
            advance = kind - KIND_ONE_LINE;
        else if ((kind == KIND_NO_COLUMNS || kind == KIND_LONG) &&
                 !read_signed(table, i + 1, &advance))
            return 0;
        line += advance;
        end += 2 * (int64_t)((first & 7) + 1);
        if (end > position)
            return kind == KIND_NO_LINE ? 0 : line;
    }
    return 0;
}

uint32_t python_line_at(const PythonLineTable *table, int32_t position) {
    int64_t line = position == PYTHON_POSITION_UNKNOWN ? 0
                   : position < 0                      ? table->first_line
                   : table->minor_version < 10         ? line_before_3_10(table, position)
                   : table->minor_version == 10        ? line_in_3_10(table, position)
                                                       : line_from_3_11(table, position);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
