/* From an event's code to what perf_event_open takes. */
#pragma once

#include <sys/types.h>

#include "kernel-interface/events/events.h"

struct perf_event_attr;

/* Sets the size, what is counted, the levels left out and the precision; keeps other fields. */
void event_code_fill(const EventCode *code, struct perf_event_attr *attr);

/* Like kernel_perf_open(). Guests are left out only on a PMU that cannot count them, as Apple's. */
int event_attr_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader);

/* Whether this process may sample itself in user mode with the event, which needs the least
 * privilege and still shows what the PMU has: 0, or the kernel's errno. Takes no sample. An event
 * that is `counts_only` is tried as it would be counted, which takes privilege. */
int event_code_probe(const EventCode *code);
