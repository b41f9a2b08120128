/* What a process runs, in a GRcBox. The path comes a moment after the exec, with the first mapping.
 * Samples hold the Program, so those taken in between get the path too. A forked process has a
 * copy, since it may become another user. */
#pragma once

#include "lib/format/manifest.h"

#define ANCESTORS_MAX 64

typedef struct Program {
    struct Program *forked_from; /* the one that the exec made; NULL for that one */
    char *path;                  /* reference-counted; NULL while unknown */

    struct Program *parent; /* as it was at the fork; NULL while unknown */
    bool is_cut_off;        /* `parent` is a stand-in, with no ancestors */

    /* Only in program_origin(). See lib/format/command.h. */
    char *command;       /* like the path */
    uint64_t command_ns; /* when it had been read from /proc; 0 if it came with the exec */
    bool command_is_partial;

    /* See naming/process_details.h. */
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
/* A copy for the same process, which has become another user. */
Program *program_copy(Program *program);
/* Does nothing if it has one, or if that would make a cycle. Past ANCESTORS_MAX, or where too many
 * programs are held, the parent's own ancestors are left out. */
void program_set_parent(Program *program, Program *parent);
void program_set_command(Program *program, const char *command, uint64_t read_ns);
/* Appends them in the form of lib/format/command.h. */
void program_list_ancestors(const Program *program, GString *out);
void program_unref(Program *program);
/* path_excess_bytes() of all programs, including those that only a slice still holds. */
size_t programs_excess_bytes(void);

static inline Program *program_origin(Program *program) {
    return program->forked_from ?: program;
}

static inline bool program_lacks_command(Program *program) {
    return !program_origin(program)->command || program_origin(program)->command_is_partial;
}
