/* Whose load a finding can be about. Private to lib/findings.
 *
 * An owner outlasts its processes: a service that is restarted by another parent, or whose
 * container is replaced by one of the same name, is the same owner. */
#pragma once

#include "lib/findings/episodes.h"

typedef enum {
    OWNER_FAMILY,  /* a command and all that it started */
    OWNER_COMMAND, /* of one user */
    OWNER_PLACE,   /* a service or a named container */
} OwnerKind;

typedef struct {
    const char *host, *place, *name, *user;
    uint32_t kind, state; /* OwnerKind and WaitState */
} OwnerKey;

typedef struct {
    OwnerKey key;
    GPtrArray *members; /* Series * */
    unsigned n_commands;
} Owner;

typedef struct {
    GPtrArray *all; /* Owner *; only commands own waits */

    /* Private. */
    GHashTable *by_key, *strings, *lineages;
} Owners;

Owners *owners_new(const Activity *activity, GHashTable *strings);
void owners_free(Owners *owners);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Owners, owners_free)

/* NULL if there is none. Keys of one summary's activities can be used with one another's. */
const Owner *owners_find(const Owners *owners, const OwnerKey *key);
OwnerKey owner_key(const SeriesKey *series, OwnerKind kind, const char *name);

/* The ancestors that say what a command is part of, nearest first, and NULL-terminated. Shells
 * with no script, schedulers and other launchers are left out. */
const char *const *owners_lineage(Owners *owners, const SeriesKey *series);
/* The nearest ancestor that is cron or its like; or NULL. */
const char *series_scheduler(const SeriesKey *series);

static inline const HostActivity *owner_host(const Owner *owner) {
    return ((const Series *)owner->members->pdata[0])->key.host;
}

GArray *owner_episodes(const Owner *owner, const Activity *activity, double least_rise);
/* What the series added to the episode, in CPUs or threads. */
double series_added(const Series *series, const Episode *episode);
