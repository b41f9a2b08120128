/* The user for whom `everprof record` works: under sudo, the one who typed it. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

typedef struct {
    uid_t uid;
    gid_t gid;
    bool through_sudo;
} Invoker;

/* From here on files are reached with the invoker's rights. Root's can be taken back. */
bool invoker_assume(Invoker *invoker, GError **error);

/* Both return false with errno set. */
bool invoker_leave(const Invoker *invoker);
/* For good, with the invoker's HOME, USER and LOGNAME. */
bool invoker_become(const Invoker *invoker);
