/* The input is a line table. The rows of a sequence that is used must rise, and lie within it. */
#include "lib/lines/line_table.h"
#include "tests/fuzz/fuzz.h"

#define OPCODES "\xfb\x0e\x0d\0\1\1\1\1\0\0\0\1\0\0\1"
#define PROGRAM "\0\x09\2\0\x10\0\0\0\0\0\0\3\x7f\1\x4b\4\1\5\3\x08\x21\x09\1\0\2\4\0\1\1"

void fuzz_prepare(void) {
    static const char old[] = "\0\0\0\0\4\0\x1f\0\0\0\1\1\1" OPCODES "src\0\0a.c\0\1\0\0\0" PROGRAM;
    static const char new[] = "\0\0\0\0\5\0\x08\0\x25\0\0\0\1\1\1" OPCODES
                              "\1\1\x1f\1\0\0\0\0\2\1\x08\2\x0f\1a.c\0\0" PROGRAM;
    fuzz_seed(old, sizeof old - 1);
    fuzz_seed(new, sizeof new - 1);
}

static const char *string_at(G_GNUC_UNUSED void *data, bool of_lines, uint64_t offset) {
    return of_lines && offset < 100 ? "/src" : NULL;
}

void fuzz_one(const uint8_t *data, size_t size) {
    LineHeader header;
    if (!line_table_size(data, size) || !line_header_parse(&header, data, size))
        return;
    const char *compiled_in;
    g_autoptr(GArray) files = line_header_files(&header, data, string_at, NULL, &compiled_in);
    fuzz_touch_text(compiled_in);
    for (guint i = 0; files && i < files->len; i++) {
        fuzz_touch_text(g_array_index(files, LineFile, i).folder);
        fuzz_touch_text(g_array_index(files, LineFile, i).name);
    }
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(LineRow));
    LineSequence found;
    for (size_t at = header.program_at;
         line_sequence_run(&header, data + at, size - at, &found, rows); at += found.size) {
        const LineRow *row = (void *)rows->data;
        for (guint i = 0; found.start < found.end && i < rows->len; i++)
            require(row[i].offset <= found.end - found.start &&
                    (i == 0 || row[i - 1].offset < row[i].offset));
        g_array_set_size(rows, 0);
    }
}
