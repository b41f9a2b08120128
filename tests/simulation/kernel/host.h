/* The machine's CPUs, counters and limits, and its kernel's code. */
#pragma once

#include "tests/simulation/kernel/line.h"
#include "tests/simulation/machine.h"

extern const Command host_commands[];

void host_boot(void);
int host_cpu(Line *line); /* the one in cpu=, which is online; 0 by default */
Rule *host_rule(const char *event);
/* A number, or a function of the kernel or of a loaded module. */
uint32_t host_text_bytes(void); /* of the kernel */
uint64_t host_address(const char *place);
