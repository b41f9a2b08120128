/* The files that may hold an interpreter, what a worker found in each, and the in-kernel helper's
 * copy of that. Each file is inspected once, however many processes map it. At the cap, the one
 * that was used longest ago is forgotten. */
#pragma once

#include "daemon/tracking/mapped_code.h"
#include "kernel-interface/broker/broker.h"
#include "lib/interpreters/interpreter.h"

typedef enum {
    BUILD_UNKNOWN,
    BUILD_USABLE,
    BUILD_REFUSED,
} BuildState;

typedef struct {
    uint64_t device, inode; /* as mappings show them */
    RuntimeKind kind;
    BuildState state;
    InterpreterAnswer answer;
    bool is_doubted; /* the answer may be about an earlier file with that inode */
    bool is_asked;   /* the caller's; cleared by the answer */

    /* Private. */
    bool has_id;
    ImageId id;
    uint64_t used_ns, answered_ns;
} KnownBuild;

typedef struct InterpreterBuilds InterpreterBuilds;

/* NULL if the helper's maps cannot be had. */
InterpreterBuilds *interpreter_builds_new(const Broker *broker);
void interpreter_builds_free(InterpreterBuilds *builds);

/* Adds it if it is new. It is valid until the next call. Inode numbers are reused, so a build
 * becomes unknown again if the file has proved to be another image, or was refused long ago. */
KnownBuild *interpreter_builds_get(InterpreterBuilds *builds, const MappedCode *code,
                                   uint64_t time_ns);
/* Takes a worker's answer. False if that is NULL or unsound. */
bool interpreter_builds_learn(InterpreterBuilds *builds, KnownBuild *build, GBytes *bytes,
                              uint64_t time_ns);

/* Tells the helper where a process has a usable build, or that it no longer has one. */
void interpreter_builds_place(InterpreterBuilds *builds, const KnownBuild *build, pid_t pid,
                              uint64_t bias);
void interpreter_builds_unplace(InterpreterBuilds *builds, pid_t pid);
