/* The events of this model of CPU, from libpfm4. The first call loads the library, whose 40,000
 * relocations keep over 2 MB resident; a daemon on generic names, or a report, never makes one.
 * libpfm4's headers clash with the kernel's, so none of its types appears here. */
#pragma once

#include "kernel-interface/events/events.h"

/* Fails if the library is missing. The calls below load it by themselves. */
bool model_events_load(GError **error);

/* `code` comes with the privilege levels to leave out where `name` does not say. `architectural`
 * tells whether every type of core gives the code the same meaning. ERROR_NOT_FOUND only if there
 * is no such event; a bad unit mask is ERROR_USAGE. */
bool model_event_encode(const char *name, EventCode *code, bool *architectural, GError **error);

/* The strings are libpfm4's, and last for ever. */
typedef struct {
    const char *name, *description;
    bool is_default;
} UnitMask;

typedef struct {
    const char *table, *name, *description;
    bool precise;
    GArray *masks; /* UnitMask */
} ModelEvent;

/* An array of ModelEvent that frees its members. Empty if libpfm4 is missing or does not know the
 * CPU. */
GArray *model_events_list(void);
/* False too if it offers only the few events that every Intel CPU has. */
bool model_events_know_cpu(void);
