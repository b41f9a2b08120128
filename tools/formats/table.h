/* Text in aligned columns. Any bytes may go in; what comes out is safe for a terminal. On a
 * terminal, long cells are shortened so that a row fits a line. */
#pragma once

#include <glib.h>
#include <stdio.h>

typedef enum {
    ALIGN_LEFT,
    ALIGN_RIGHT, /* and never shortened */
} Alignment;

typedef struct Table Table;

Table *table_new(void);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Takes headings. All columns come before the first cell. */
void table_add_columns(Table *table, Alignment alignment, ...) G_GNUC_NULL_TERMINATED;
/* Cells fill the table row by row. */
void table_add(Table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
void table_take(Table *table, char *text);
/* Gives the latest cell these attributes, such as "1;31", where there is colour. */
void table_colour(Table *table, const char *attributes);
void table_write(const Table *table, FILE *out);

/* One line of a header above a table. */
void table_write_fact(FILE *out, const char *label, const char *format, ...) G_GNUC_PRINTF(3, 4);
