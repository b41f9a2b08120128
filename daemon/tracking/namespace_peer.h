/* Chooses a peer: a live thread in a mount namespace, through which a worker can reach that
 * namespace's files even after the process that mapped them has ended. */
#pragma once

#include "daemon/tracking/processes.h"

/* Prefers an ancestor of `process`, which may be NULL. Returns 0 if there is no such thread. */
pid_t namespace_peer_find(Processes *table, const Process *process, uint64_t mount_namespace);
