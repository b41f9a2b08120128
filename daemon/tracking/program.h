/* What a process runs, in a GRcBox. The path comes a moment after the exec, with the first mapping.
 * Samples hold the Program, so those taken in between get the path too. A forked process has a
 * copy, since it may become another user. */
#pragma once

#include "lib/format/manifest.h"

typedef struct Program {
    struct Program *forked_from; /* the one that the exec made; NULL for that one */
    char *path;                  /* reference-counted; NULL while unknown */

    /* See naming/job_rank.h. */
    char *job, *rank; /* like the path; only in program_origin() */
    User user;        /* of the process `user_pid` */
    pid_t user_pid;
    uint8_t tries;
    bool asking;
} Program;

Program *program_new(const char *path);                    /* NULL if the path is not known yet */
void program_set_path(Program *program, const char *path); /* only while it has none */
/* While the path is unknown, parent and child share one Program, so that both get it. */
Program *program_fork(Program *parent);
void program_unref(Program *program);
/* path_excess_bytes() of all programs, including those that only a slice still holds. */
size_t programs_excess_bytes(void);

static inline Program *program_origin(Program *program) {
    return program->forked_from ?: program;
}
