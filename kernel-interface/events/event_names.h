/* The names that mean the same on every CPU: perf's generic events, and the sets made of them. */
#pragma once

#include <stdint.h>

typedef struct {
    const char *name;
    const char *alias; /* or NULL */
    uint32_t type;
    uint64_t config;
    const char *description;
} GenericEvent;

typedef struct {
    const char *name; /* with its "@" */
    const char *description;
    const char *members[6]; /* generic names, then NULL */
} EventSet;

/* Both end with an entry whose name is NULL. */
extern const GenericEvent generic_events[];
extern const EventSet event_sets[];

/* Both ignore letter case, and give NULL for any other name. */
const GenericEvent *generic_event_find(const char *name);
const EventSet *event_set_find(const char *name);
