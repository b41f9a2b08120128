/* Events that the kernel describes under /sys/bus/event_source/devices, in perf's forms PMU/NAME/
 * and PMU/TERM=VALUE,.../. They serve CPUs that are newer than libpfm4. Letter case is ignored. */
#pragma once

#include "kernel-interface/events/events.h"

/* `name` is PMU/TERMS/ with no modifiers. Sets all of `code` but its levels and precision. PMUs
 * that are no counters, such as those of tracepoints and probes, are ERROR_UNSUPPORTED. */
bool sysfs_event_encode(const char *name, EventCode *code, GError **error);

typedef struct {
    char *name;  /* as in "msr/tsc/" */
    char *terms; /* what it stands for, as in "event=0x00" */
} SysfsEvent;

/* An array of SysfsEvent, by name, that frees its members. */
GArray *sysfs_events_list(void);
