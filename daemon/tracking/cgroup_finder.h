/* Finds the cgroup that a thread was in when it was sampled: by the id in the sample where that
 * serves, and otherwise by asking /proc. A process that has gone by then is where its ancestors
 * are, if no task on the host has moved since it was born. Otherwise its cgroup is unknown. */
#pragma once

#include "daemon/tracking/processes.h"

typedef struct CgroupFinder CgroupFinder;

CgroupFinder *cgroup_finder_new(const Processes *processes);
void cgroup_finder_free(CgroupFinder *self);

/* Call it before each drain. `by_id` says whether samples carry an id. Returns a number that
 * changes when answers from /proc may have; it is 0 with ids. */
uint64_t cgroup_finder_poll(CgroupFinder *self, bool by_id);

void cgroup_finder_add(CgroupFinder *self, const TaskRecord *created);
/* Records may have been missed. */
void cgroup_finder_doubt(CgroupFinder *self);

/* NULL if it is unknown. Release it with g_ref_string_release(). */
char *cgroup_finder_find(CgroupFinder *self, const Thread *thread, const Sample *sample);
