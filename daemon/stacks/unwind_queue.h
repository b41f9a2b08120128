/* Gives samples their call stacks, and counts them.
 *
 * If the rules are cached, a stack is unwound where it lies in the ring. Otherwise the rest of
 * it is copied, and waits for a worker to identify an image, find a rule or answer a runtime. Its
 * slice waits too. If the queue is full or the wait is too long, the sample is counted with a cut
 * stack. */
#pragma once

#include "daemon/naming/files.h"
#include "daemon/naming/jit.h"
#include "daemon/naming/move_checks.h"
#include "daemon/runtimes/runtimes.h"
#include "daemon/slice/open_slice.h"
#include "daemon/tracking/kernel_map.h"

#define STACK_WAIT_NS (15 * NS_PER_SECOND)
/* For the samples that wait. */
#define STACK_QUEUE_BYTES (16 * MIB)
#define STACK_QUEUE_BYTES_PER_CPU (512 * KIB)
#define STACK_QUEUE_BYTES_MAX (48 * MIB)

typedef struct {
    Workers *workers;
    const KernelMap *kernel;
    FileNamer *files;
    MoveChecks *moves;
    JitNamer *jit;
    Runtimes *runtimes;
} UnwindParts;

typedef struct UnwindQueue UnwindQueue;

UnwindQueue *unwind_queue_new(const UnwindParts *parts);
void unwind_queue_free(UnwindQueue *self); /* after the workers, and before the slices */

/* `key` is the sample's count, without its caller, and `code` is where it was taken. `process`
 * is NULL if it is not known. */
void unwind_queue_count(UnwindQueue *self, OpenSlice *slice, const RecordCount *key,
                        MappedCode *code, const Sample *sample, Process *process);

/* Takes waiting samples as far as they can go. Call it after a drain, and when a job has ended. */
void unwind_queue_resume(UnwindQueue *self);
/* Counts every waiting sample now, which frees the copies of mappings that they hold. */
void unwind_queue_end_waiting(UnwindQueue *self);
