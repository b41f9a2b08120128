/* Event names, and what they mean on this CPU. Names are perf's generic ones and libpfm4's. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define EVENT_NAME_MAX 255
#define EVENTS_MAX 32

/* What a user asks for: NAME, NAME@PERIOD or NAME@RATEHz. At most one of the two is not 0. */
typedef struct {
    char name[EVENT_NAME_MAX + 1];
    uint64_t period;
    uint32_t rate_hz;
    bool optional; /* from an event set: left out, with a notice, where the CPU lacks it */
} EventRequest;

/* Appends to an array of EventRequest. Checks the syntax only. Fails with ERROR_USAGE, also for a
 * name that is already there and past EVENTS_MAX. Takes lists with commas, and expands sets, whose
 * members give way to an event asked for by name. A generic name gets its usual spelling. */
bool event_request_parse(const char *text, GArray *requests, GError **error);

typedef enum {
    EVENT_COUNTS_OTHER,
    EVENT_COUNTS_NANOSECONDS,
    EVENT_COUNTS_CYCLES,
} EventUnit;

/* An event on one PMU. */
typedef struct {
    uint32_t type;
    uint64_t config, config1, config2;
    bool exclude_user, exclude_kernel, exclude_hv, exclude_host;
    uint8_t precise; /* the most that was asked for, 0 to 3 */
    EventUnit unit;
    GArray *cpus; /* int: the CPUs of that PMU; NULL for all */
} EventCode;

/* An array of EventCode that frees its members: one, or one for each type of core that has the
 * event. Opens nothing. An unknown name is ERROR_NOT_FOUND, with the nearest names. Gives only
 * events that sample a CPU's own work: no tracepoint, probe or uncore event. */
GArray *event_encode(const char *name, GError **error);
