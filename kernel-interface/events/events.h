/* Event names, and what they mean on this CPU. Names are perf's generic ones, libpfm4's, and
 * PMU/TERMS/ from sysfs. */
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
    bool optional;  /* from an event set: left out, with a notice, where the CPU lacks it */
    uint32_t group; /* 0, or a number that the adjacent members of one {a,b} share */
} EventRequest;

/* Appends to an array of EventRequest. Checks the syntax only. Fails with ERROR_USAGE, also for a
 * name that is already there and past EVENTS_MAX. Takes lists with commas and groups in braces,
 * and expands sets, whose members give way to an event asked for by name. A generic name gets its
 * usual spelling. */
bool event_request_parse(const char *text, GArray *requests, GError **error);

/* Splits a list at the commas that are outside braces, and outside the slashes of PMU/TERMS/. */
char **event_list_split(const char *text);

/* Leaves at most that many p's among the modifiers of a request's name. */
void event_name_lower_precision(char name[EVENT_NAME_MAX + 1], unsigned precise);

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
    GArray *cpus;     /* int: the CPUs of that PMU; NULL for all */
    bool counts_only; /* its PMU is not a core's, so it is never sampled */
    bool is_shared;   /* by a socket or device: `cpus` has one CPU for each, and no task owns it */
    double scale;     /* that turns a count into `scale_unit`; 0 if the kernel gives none */
    char scale_unit[16];
} EventCode;

/* An array of EventCode that frees its members: one, or one for each type of core that has the
 * event. Opens nothing. An unknown name is ERROR_NOT_FOUND, with the nearest names. Gives no
 * tracepoint, probe or breakpoint. All but those that are `counts_only` sample a CPU's own work. */
GArray *event_encode(const char *name, GError **error);
