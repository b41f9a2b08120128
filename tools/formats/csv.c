#include "tools/formats/csv.h"

#include <stdbool.h>
#include <string.h>

/* A spreadsheet runs a cell that starts like a formula, even a quoted one, unless an apostrophe
 * comes first. Some split at semicolons too. */
void csv_write_cell(const char *text, FILE *out) {
    char first = text[strspn(text, " ")];
    bool is_formula = first && strchr("=+-@", first), quoted = strpbrk(text, ",;\"");
    fputs(quoted ? "\"" : "", out);
    fputs(is_formula ? "'" : "", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quoted ? "\"" : "", out);
}
