/* A process's command as it is stored.
 *
 * Its *brief* form is the name that the program was started with, and its script if it has one. It
 * holds no secret. With `arguments = all`, COMMAND_LINE_MARK and the whole command line follow. A
 * task's *ancestors* are its parent's command, its grandparent's and so on, with COMMAND_SEPARATOR
 * between them; an empty one is unknown. Neither form contains those two bytes. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define COMMAND_LINE_MARK '\x1f'
#define COMMAND_SEPARATOR '\n'

typedef enum {
    COMMAND_BRIEF,
    COMMAND_WHOLE, /* the whole line where it was kept, and otherwise the brief form */
} CommandForm;

/* That form of a command, or of each of the ancestors. NULL for NULL. */
char *command_in_form(const char *stored, CommandForm form);
