/* The loop of the *looker*, the process that makes the kernel run the waits program. Reading
 * another's memory can hang, so this is not the collector, and it ends by an alarm if it is stuck.
 * It needs no capability.
 *
 * Each interval has one look, at a random moment, so that no periodic work is in step with them. */
#pragma once

#include "kernel-interface/bpf/wait_records.h"

#define LOOK_STALL_SECONDS 2
/* Where looks take more than this share of a CPU, they become rarer. It is multiplied by the rate,
 * up to ten times. */
#define LOOK_CPU_PERCENT 2

/* The collector sends these on the channel. The looker sends one byte when the ring is full. */
typedef struct {
    uint32_t rate_hz; /* 0 for no looks */
    uint32_t begins;  /* if not 0, the next look is now */
} LookOrder;

/* Returns when the channel closes. Its first message must come with the map of the WaitControl. */
void looks_run(int channel, int program_fd);

/* NULL with errno set. Undone by munmap(). */
WaitControl *wait_control_map(int fd);
