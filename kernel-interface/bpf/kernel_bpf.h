/* The kernel seam's part for the in-kernel helper. linux_bpf.c is the real kernel, and tests link a
 * scripted one in its place. Failures are -1 with errno set.
 *
 * Only loading takes a capability. On the kernels that the helper runs on, a descriptor is enough
 * for the rest, whatever kernel.unprivileged_bpf_disabled says. */
#pragma once

#include <sys/types.h>

#include "kernel-interface/bpf/helper_files.h"

/* Loads the object of `file`, and sets those of `fds` that it has and that are still -1. */
int kernel_bpf_load(HelperFile file, int fds[N_HELPER_FILES], HelperRefusal *refusal);

/* A descriptor that runs an iterator over threads when it is read: those of a process, or all for
 * 0. */
int kernel_bpf_iterate(int program, pid_t pid);

int kernel_bpf_update(int map, const void *key, const void *value);
int kernel_bpf_lookup(int map, const void *key, void *value);
int kernel_bpf_delete(int map, const void *key);

/* Runs a tracepoint's program until the descriptor that this returns is closed. */
int kernel_bpf_attach(int program);

/* The reading end of a ring buffer. The handler returns 0 to go on. */
typedef struct ring_buffer KernelBpfRing;
typedef int KernelBpfRingHandler(void *data, void *record, size_t size);
KernelBpfRing *kernel_bpf_ring_open(int map, KernelBpfRingHandler *handle, void *data);
void kernel_bpf_ring_consume(KernelBpfRing *ring); /* never waits */
void kernel_bpf_ring_close(KernelBpfRing *ring);
