/* Closed slices wait here, in order, until their stacks and images are known, and then go to the
 * keeper. What is not settled after OUTBOX_WAIT_NS is stored as unverified. While the store's disk
 * is stalled nothing gets settled or written, so slices wait longer, as far as memory allows. */
#pragma once

#include "daemon/keeper.h"
#include "daemon/naming/jit.h"
#include "daemon/naming/kernel_map.h"
#include "daemon/naming/restorer.h"
#include "daemon/tally.h"
#include "daemon/tracking/move_checks.h"

#define OUTBOX_WAIT_NS (20 * NS_PER_SECOND)
#define OUTBOX_STALL_NS (10 * NS_PER_MINUTE)
#define OUTBOX_STALL_COUNTS_MAX TALLY_COUNTS_MAX /* and frames, of all slices together */

typedef struct Outbox Outbox;

Outbox *outbox_new(sd_event *loop, const Config *config, KernelMap *kernel, JitNamer *jit,
                   MoveChecks *moves, Restorer *restorer, Keeper *keeper);
void outbox_free(Outbox *outbox); /* after the pool */

/* Takes the tally, whose record has its slice. */
void outbox_add(Outbox *outbox, Tally *tally);
/* Passes the request to the keeper after every slice that was added before it. */
void outbox_request(Outbox *outbox, KeeperRequest request, KeeperDone *done, void *data);
void outbox_set_stalled(Outbox *outbox, bool is_stalled);
/* Call it when a job has ended. */
void outbox_advance(Outbox *outbox);
