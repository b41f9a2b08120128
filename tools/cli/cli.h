/* What every command shares: its options, its messages and its exit status.
 * Data goes to stdout; all that is here goes to stderr, made safe for a terminal. */
#pragma once

#include "lib/base/error.h"

enum {
    EXIT_USAGE = 2
};

typedef struct {
    const char *arguments; /* "[IMAGE...]"; NULL if the command takes none */
    const char *summary;
    const char *example; /* one or more lines */
    const char *instead; /* what to do, for one who gave an argument where it takes none */
    bool runs_command;   /* options end at the first bare argument */
} Usage;

/* argv[0] is the command's name. Afterwards argv[1] to argv[*argc - 1] are the bare arguments,
 * without "--". String options take any bytes. --help prints and exits. `entries` may be NULL. */
bool cli_parse(const Usage *usage, const GOptionEntry *entries, int *argc, char **argv,
               GError **error);
/* The same for several tables of options; `tables` ends with NULL. */
bool cli_parse_tables(const Usage *usage, const GOptionEntry *const *tables, int *argc, char **argv,
                      GError **error);

/* The index of `value` among `choices`, which end with NULL. A NULL value is the first choice.
 * Otherwise -1, with a usage error that lists them. */
int cli_choice(const char *flag, const char *value, const char *const *choices, GError **error);

bool cli_parse_top(const char *text, size_t *top, GError **error); /* 0 gives SIZE_MAX */
bool cli_parse_percent(const char *flag, const char *text, double *percent, GError **error);

/* Prints the error, and returns EXIT_USAGE for ERROR_USAGE and EXIT_FAILURE for any other. */
int cli_fail(const GError *error);
void cli_notice(const char *format, ...) G_GNUC_PRINTF(1, 2);
void cli_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Some of an array of texts: not the first `n_shown`, nor any twice. */
void cli_warnings(const GPtrArray *warnings, guint n_shown);

/* The path of one of our programs: beside this one, as in a build, or else in ../`installed_in`. */
char *cli_find_program(const char *name, const char *installed_in, GError **error);

/* Becomes one of our programs under libexec. Returns only if that fails. */
void cli_exec_helper(const char *name, char **argv, GError **error);
/* The arguments that the program was started with, before any was parsed. */
extern char **cli_command_line;

/* Adds a copy of `item` to the value of a repeatable option, which may be NULL so far. */
void cli_append(char ***list, const char *item);

/* Whether `fd` is a terminal that takes colour, by NO_COLOR and TERM. */
bool cli_has_colour(int fd);

/* Flushes stdout, and returns `status` unless that or an earlier write failed. */
int cli_finish(int status);
