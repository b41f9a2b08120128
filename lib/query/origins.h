/* Reduces the tasks of one part after another to origins: what a query's keys tell apart.
 * Private to lib/query. */
#pragma once

#include "lib/format/command.h"
#include "lib/query/profile.h"

typedef struct Origins Origins;

/* New origins go to `profile->origins`. */
Origins *origins_new(Profile *profile, const Keys *keys, CommandForm form);
void origins_free(Origins *origins);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Origins, origins_free)

void origins_begin_part(Origins *origins, const Manifest *manifest);
/* The origin's number. Costs a comparison while a task's host, time and CPU stay the same. */
uint32_t origins_find(Origins *origins, uint32_t task, const Host *host, int64_t time_ns,
                      int32_t cpu);
/* Gives the part's processes and threads their latest names. */
void origins_end_part(Origins *origins);
/* Whether all counts of the part have the same origin. */
bool origins_are_one(const Origins *origins);
