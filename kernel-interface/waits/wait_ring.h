/* Reads the ring of the waits program. Its records are in order of time. */
#pragma once

#include "kernel-interface/bpf/wait_records.h"
#include "kernel-interface/records/registers.h"
#include "kernel-interface/sampling/drain.h"

typedef struct WaitRing WaitRing;

/* NULL with errno set. The descriptor stays the caller's. */
WaitRing *wait_ring_map(int fd);
void wait_ring_free(WaitRing *ring);

/* What they are given lasts for the call. */
typedef struct {
    void (*look)(const LookRecord *look, void *data);
    /* `sample` has the wait's thread, time, cgroup and stack, as a CPU sample would. Its address is
     * 0 if the thread ran before any of its stack was read. */
    void (*wait)(const WaitRecord *wait, Sample *sample, void *data);
    void (*end)(pid_t tid, void *data);
    void (*note)(const HelperOutput *note, void *data);
} WaitHandlers;

/* Passes on the records from before `until_ns`. Returns the time of the next, or UINT64_MAX. */
uint64_t wait_ring_drain(WaitRing *ring, uint64_t until_ns, const WaitHandlers *handlers,
                         void *data);
