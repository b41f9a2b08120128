/* The two processes that `everprof record` starts. `mask` is the signal mask that they get. */
#pragma once

#include <signal.h>

#include "tools/record/invoker.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

typedef struct {
    pid_t pid;  /* 0 before it starts and after it is reaped */
    int fd;     /* our end of a socket to it; or -1 */
    int status; /* once reaped, as a shell gives it */
} Child;
#define CHILD_INIT \
    { .fd = -1 }

/* Forks the user's command, and holds it before its exec, so that it can be followed from its first
 * instruction. If the socket closes first, the command never runs. */
bool child_hold_command(Child *child, char **argv, const Invoker *invoker, const sigset_t *mask,
                        GError **error);
/* Lets it go, and fails if the exec does. */
bool child_release_command(Child *child, const char *name, GError **error);

/* Runs everprofd with `flags`, controlled through the socket. It has a process group of its own,
 * which the terminal's signals do not reach. */
bool child_start_collector(Child *child, char **flags, const Invoker *invoker, const sigset_t *mask,
                           GError **error);

/* Whether the child has ended. Does not wait. */
bool child_poll(Child *child);
/* Closes the socket and waits. */
void child_reap(Child *child);
/* Collects every child that has exited: these two, and the command's orphans, which we adopt. */
void children_reap_orphans(Child *command, Child *collector);
