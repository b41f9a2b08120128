/* Runs the daemon in turns with the script, which makes every result repeatable. Between turns it
 * is stopped. A turn wakes it to read its rings, and ends when all its processes are asleep. */
#pragma once

#include "tests/simulation/kernel/line.h"

extern const Command turn_commands[];

/* `prepare` is called before each turn, to bring /proc up to date. */
void turns_init(const char *daemon_path, void (*prepare)(void));

/* Neither does anything while the daemon is frozen. */
void turn_give(void);
void turn_give_if_wanted(void); /* by a ring that is filling up */

/* Runs a shell command while the daemon runs, and dies if it fails. */
void turn_with_shell(const char *command);
/* Ends the daemon, if there is one, and dies unless it exits with 0. */
void turns_end(void);
