/* Prints a report with libeverprof, as one line of tab-separated fields for each row.
 *
 *     cc -o rows rows.c $(pkg-config --cflags --libs everprof)
 *     ./rows /var/lib/everprof unit,symbol since 10m app postgres
 */
#include <everprof.h>
#include <stdio.h>

static void print_row(const EverprofRows *rows) {
    const char *field;
    printf("%.1f%%", everprof_percent(rows));
    for (size_t i = 0; (field = everprof_field(rows, i)); i++) {
        const char *text = everprof_text(rows, field);
        printf("\t%s=%s", field, text ? text : "?");
    }
    putchar('\n');
}

static void print_messages(const EverprofRows *rows) {
    const char *message;
    for (size_t i = 0; (message = everprof_warning(rows, i)); i++)
        fprintf(stderr, "rows: warning: %s\n", message);
    for (size_t i = 0; (message = everprof_notice(rows, i)); i++)
        fprintf(stderr, "rows: %s\n", message);
}

int main(int argc, char **argv) {
    if (argc < 3 || argc % 2 == 0) {
        fputs("Usage: rows STORE KEY,... [SELECTOR VALUE]...\n", stderr);
        return 2;
    }
    EverprofQuery *query = everprof_open(argv[1]);
    everprof_group(query, argv[2]);
    for (int i = 3; i < argc; i += 2)
        everprof_select(query, argv[i], argv[i + 1]);

    /* A mistake in any call above shows here. */
    EverprofRows *rows = everprof_run(query);
    if (!rows) {
        fprintf(stderr, "rows: %s\n", everprof_error(query));
        everprof_close(query);
        return 1;
    }
    everprof_close(query);

    print_messages(rows);
    while (everprof_next(rows))
        print_row(rows);
    everprof_rows_free(rows);
    return 0;
}
