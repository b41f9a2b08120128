/* Turns a command line into the command that is stored (see lib/format/command.h). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COMMAND_WORD_BYTES_MAX 127 /* of the program's name, and of the script's */
#define COMMAND_LINE_BYTES_MAX 2048

typedef enum {
    ARGUMENTS_NONE,
    ARGUMENTS_SCRIPT,
    ARGUMENTS_ALL,
} KeptArguments;

typedef struct {
    const char *bytes; /* each argument ends with a NUL */
    size_t size;
    bool is_cut;
    const char *program; /* the path of its executable; or NULL */
} CommandLine;

/* NULL if the line is empty, or its name cannot be told without `program`. Sets `*needs_rest` in
 * that case, and if the script may be in the part that was cut. */
char *command_line_keep(const CommandLine *line, KeptArguments kept, bool *needs_rest);
