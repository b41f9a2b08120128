/* Turns each sample into a count in the open slice: it finds the sample's task, its mapped code
 * and the offset in that. It also keeps the process table up to date, and asks /proc where the
 * kernel's records are not enough. */
#pragma once

#include "daemon/naming/files.h"
#include "daemon/naming/jit.h"
#include "daemon/naming/move_checks.h"
#include "daemon/naming/task_names.h"
#include "daemon/runtimes/runtimes.h"
#include "daemon/slice/open_slice.h"
#include "daemon/tracking/event_order.h"
#include "daemon/tracking/kernel_map.h"
#include "daemon/waits/waits.h"

typedef struct Attribution Attribution;

typedef struct {
    uint64_t samples, idle;
} MeterTotals;

Attribution *attribution_new(const Config *config, Workers *workers, KernelMap *kernel,
                             HeldImages *held_images);
void attribution_free(Attribution *self); /* after the workers, and before any slice */

/* Has the in-kernel helper report execs, if it can; or no longer, for NULL. */
void attribution_follow_execs(Attribution *self, const Broker *broker);
int attribution_exec_wake_fd(const Attribution *self); /* see exec_reports.h; or -1 */

/* Call one of these when records have been missed. Both distrust the process table, and have
 * every process read from /proc: `doubt` after the next drain, and `rescan` at once. */
void attribution_doubt(Attribution *self);
void attribution_rescan(Attribution *self);
bool attribution_is_scanning(const Attribution *self);

/* Call it when a job has ended: samples that wait for their stacks may be able to go on. */
void attribution_resume(Attribution *self);
/* Call it before a closed slice goes to the outbox. */
void attribution_close_slice(Attribution *self, const OpenSlice *slice);
Processes *attribution_processes(const Attribution *self);
FileNamer *attribution_files(const Attribution *self);
JitNamer *attribution_jit(const Attribution *self);
MoveChecks *attribution_moves(const Attribution *self);
TaskNames *attribution_task_names(const Attribution *self);
Runtimes *attribution_runtimes(const Attribution *self);

typedef struct {
    OpenSlice *slice;
    Waits *waits;
    MeterTotals *meters; /* one for each of the sampler's */
    uint64_t lost_records;
    uint64_t other_samples; /* samples that were dropped, as not the recorded command's */
    bool new_mappings;      /* set if any were recorded */
} DrainTotals;

/* Counts the samples from before `until_ns` into `totals` and its slice. */
void attribution_drain(Attribution *self, Sampler *sampler, uint64_t until_ns, DrainTotals *totals);
