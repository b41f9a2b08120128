#include "tools/formats/table.h"

#include <sys/ioctl.h>

#include "lib/base/text.h"
#include "tools/cli/cli.h"

#define GUTTER 2
#define NARROWEST 14
/* Outside a terminal nothing is shortened, but one long name does not push all rows apart. */
#define WIDEST_PADDING 60
#define ELLIPSIS "..." /* two dots before a slash would read as a relative path */
#define BOLD "1"

typedef struct {
    char *text;
    size_t width;
    const char *attributes;
} TableCell;

struct Table {
    GArray *alignments; /* Alignment, for each column */
    GArray *cells;      /* TableCell; the headings are the first row */
};

static void cell_clear(void *cell) {
    g_free(((TableCell *)cell)->text);
}

Table *table_new(void) {
    Table *table = g_new(Table, 1);
    table->alignments = g_array_new(FALSE, FALSE, sizeof(Alignment));
    table->cells = g_array_new(FALSE, FALSE, sizeof(TableCell));
    g_array_set_clear_func(table->cells, cell_clear);
    return table;
}

void table_free(Table *table) {
    if (!table)
        return;
    g_array_unref(table->alignments);
    g_array_unref(table->cells);
    g_free(table);
}

static size_t character_width(const char *at) {
    gunichar c = g_utf8_get_char(at);
    return c < 0x80 ? 1 : g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
}

void table_take(Table *table, char *text) {
    TableCell cell = {.text = text_printable(text)};
    for (const char *at = cell.text; *at; at = g_utf8_next_char(at))
        cell.width += character_width(at);
    g_array_append_val(table->cells, cell);
    g_free(text);
}

void table_add(Table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    table_take(table, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

void table_colour(Table *table, const char *attributes) {
    g_array_index(table->cells, TableCell, table->cells->len - 1).attributes = attributes;
}

void table_add_columns(Table *table, Alignment alignment, ...) {
    va_list arguments;
    va_start(arguments, alignment);
    for (const char *heading; (heading = va_arg(arguments, const char *));) {
        g_array_append_val(table->alignments, alignment);
        table_add(table, "%s", heading);
        table_colour(table, BOLD);
    }
    va_end(arguments);
}

static Alignment alignment_of(const Table *table, size_t column) {
    return g_array_index(table->alignments, Alignment, column);
}

/* Takes from the widest column until the row fits. */
static void fit(const Table *table, size_t *widths, size_t room) {
    size_t n = table->alignments->len, total = (n - 1) * GUTTER;
    for (size_t i = 0; i < n; i++)
        total += widths[i];
    for (; total > room; total--) {
        size_t *widest = NULL;
        for (size_t i = 0; i < n; i++)
            if (alignment_of(table, i) == ALIGN_LEFT && widths[i] > (widest ? *widest : NARROWEST))
                widest = &widths[i];
        if (!widest)
            return;
        --*widest;
    }
}

static void append_spaces(GString *line, size_t n) {
    g_string_set_size(line, line->len + n);
    memset(line->str + line->len - n, ' ', n);
}

/* The end of a path tells most, and the start of any other name. */
static void append_shortened(GString *line, const TableCell *cell, size_t width) {
    bool is_path = cell->text[0] == '/';
    size_t room = width - strlen(ELLIPSIS), passed = 0;
    const char *cut = cell->text;
    while (is_path ? cell->width - passed > room : passed + character_width(cut) <= room) {
        passed += character_width(cut);
        cut = g_utf8_next_char(cut);
    }
    if (is_path)
        g_string_append_printf(line, ELLIPSIS "%s%*s", cut, (int)(room + passed - cell->width), "");
    else
        g_string_append_printf(line, "%.*s" ELLIPSIS "%*s", (int)(cut - cell->text), cell->text,
                               (int)(room - passed), "");
}

void table_write(const Table *table, FILE *out) {
    size_t n = table->alignments->len;
    const TableCell *cells = (const void *)table->cells->data;
    struct winsize window;
    bool shortens = ioctl(fileno(out), TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    bool has_colour = cli_has_colour(fileno(out));
    g_autofree size_t *widths = g_new0(size_t, n);
    for (size_t i = 0; i < table->cells->len; i++)
        widths[i % n] =
            MAX(widths[i % n], MIN(cells[i].width, shortens ? window.ws_col : WIDEST_PADDING));
    if (shortens)
        fit(table, widths, window.ws_col);

    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t i = 0; i < table->cells->len; i++) {
        const TableCell *cell = &cells[i];
        size_t width = widths[i % n];
        size_t padding = width - MIN(width, cell->width);
        bool right = alignment_of(table, i % n) == ALIGN_RIGHT;
        bool coloured = has_colour && cell->attributes;
        append_spaces(line, right ? padding : 0);
        if (coloured)
            g_string_append_printf(line, "\033[%sm", cell->attributes);
        if (shortens && cell->width > width && width >= NARROWEST)
            append_shortened(line, cell, width);
        else
            g_string_append(line, cell->text);
        if (coloured)
            g_string_append(line, "\033[0m");
        if (i % n < n - 1) {
            append_spaces(line, (right ? 0 : padding) + GUTTER);
            continue;
        }
        fprintf(out, "%s\n", g_strchomp(line->str));
        g_string_truncate(line, 0);
    }
}

void table_write_fact(FILE *out, const char *label, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *fact = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = text_printable(fact);
    if (cli_has_colour(fileno(out)))
        fprintf(out, "\033[" BOLD "m%-8s\033[0m %s\n", label, text);
    else
        fprintf(out, "%-8s %s\n", label, text);
}
