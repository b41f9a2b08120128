/* CSV that is safe to open in a spreadsheet. */
#pragma once

#include <stdio.h>

/* `text` is printable, and so has no line break. It is quoted only if need be. */
void csv_write_cell(const char *text, FILE *out);
