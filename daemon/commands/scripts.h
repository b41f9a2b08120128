/* Finds the script, module, jar or main class on an interpreter's command line.
 *
 * Every other argument may be a password. So where it is in doubt whether a word is the script or
 * an option's value, there is no script. */
#pragma once

#include <stdbool.h>

/* `program` is a base name, such as python3.12. */
bool script_program_is_known(const char *program);
/* `arguments` follow the program, and end with NULL. Returns one of them, or the end of one; NULL
 * if there is no script. */
const char *script_find(const char *program, const char *const *arguments);
