/* OProfile's flags. Scripts write them as -t1, -lt 1 and --sep=lib, which getopt takes and GLib
 * does not. */
#pragma once

#include "tools/cli/cli.h"

#define MOST_FLAGS 24

typedef struct {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* NULL for a switch; the repeats of one that ends in "..." add up */
    const char *help;  /* of a refused flag, what to use instead */
} Flag;

typedef struct {
    Usage usage;
    const Flag *flags, *refused; /* each ends with a flag that has no name */
} Syntax;

typedef struct {
    char *values[MOST_FLAGS]; /* by the flag's index: NULL if not given, "" for a switch */
    char **words;             /* the bare arguments, within argv */
    char *line;               /* as typed */
} Arguments;

void arguments_clear(Arguments *arguments);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arguments, arguments_clear)

/* argv[0] is the command's name. --help and --version print and exit. */
bool arguments_parse(Arguments *arguments, const Syntax *syntax, int argc, char **argv,
                     GError **error);

/* The items of "a,b\,c", where a backslash keeps a comma. NULL for NULL. */
char **list_split(const char *text);
/* everprof's name for an event that OProfile calls otherwise; else the same name. */
const char *event_from_oprofile(const char *name);
