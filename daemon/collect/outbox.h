/* Closed slices wait here, in order, until their stacks and images are known. Then they go to
 * the store's thread. An image that is still unknown after OUTBOX_WAIT_NS is stored as
 * unverified. While the store's disk is stalled, workers cannot identify images, so slices wait
 * longer, as far as memory allows. */
#pragma once

#include "daemon/naming/index_restorer.h"
#include "daemon/naming/jit.h"
#include "daemon/naming/move_checks.h"
#include "daemon/naming/task_names.h"
#include "daemon/slice/open_slice.h"
#include "daemon/storing/store_thread.h"
#include "daemon/tracking/kernel_map.h"
#include "daemon/waits/waits.h"

#define OUTBOX_WAIT_NS (20 * NS_PER_SECOND)
#define OUTBOX_STALL_NS (10 * NS_PER_MINUTE)
#define OUTBOX_STALL_COUNTS_MAX OPEN_SLICE_COUNTS_MAX /* and frames, of all slices together */

typedef struct Outbox Outbox;

Outbox *outbox_new(sd_event *loop, const Config *config, KernelMap *kernel, JitNamer *jit,
                   MoveChecks *moves, TaskNames *task_names, IndexRestorer *restorer, Waits *waits,
                   StoreThread *store_thread);
void outbox_free(Outbox *outbox); /* after the workers */

/* Takes a slice that has just been closed. */
void outbox_add(Outbox *outbox, OpenSlice *slice);
/* Passes the request to the store's thread, after every slice that was added before it. */
void outbox_request(Outbox *outbox, StoreThreadRequest request, StoreThreadDone *done, void *data);
void outbox_set_stalled(Outbox *outbox, bool is_stalled);
/* Call it when a job has ended. */
void outbox_advance(Outbox *outbox);
