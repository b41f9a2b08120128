/* Tells when a task was last moved between cgroups, on hosts whose samples carry no cgroup.
 *
 * A task is moved by a write to a file in its new cgroup, so every cgroup's folder is watched. That
 * shows that some task moved, and not which. */
#pragma once

#include <stdint.h>

#define CGROUP_WATCHES_MAX 4096

typedef struct CgroupMoves CgroupMoves;

CgroupMoves *cgroup_moves_new(void);
void cgroup_moves_free(CgroupMoves *moves);

/* A time since which no task has moved, on the monotonic clock; UINT64_MAX if the cgroups cannot be
 * watched. A move is dated by the call that first sees it. */
uint64_t cgroup_moves_quiet_since(CgroupMoves *moves);
