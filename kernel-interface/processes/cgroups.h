/* The cgroup of a thread, as a path in the hierarchy that the service manager uses.
 *
 * Samples carry the id of their cgroup, which is exact however briefly a thread lives. But that is
 * of use only where the perf_event controller is on cgroup v2; elsewhere /proc has to be asked. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Of the names that one scan finds, in all and for each owner but root; and of those added since.
 */
#define CGROUP_NAME_BYTES_MAX (12 << 20)
#define CGROUP_NAME_BYTES_PER_USER_MAX (1 << 20)
#define CGROUP_ADDED_BYTES_MAX (2 << 20)

bool cgroups_sampled_ids_serve(void);

/* From /proc; NULL if the thread has gone. Release it with g_ref_string_release(). */
char *cgroup_of_thread(pid_t pid, pid_t tid);

typedef struct CgroupNames CgroupNames;

CgroupNames *cgroup_names_new(void);
void cgroup_names_free(CgroupNames *names);

/* The kernel tells only of cgroups that are created. `scan` adds those that exist, and forgets
 * those that had gone at the scan before. */
void cgroup_names_add(CgroupNames *names, uint64_t id, const char *path);
void cgroup_names_scan(CgroupNames *names);

/* Adds the cgroup that the thread is in now, if that has the id. For one that a scan left out. */
void cgroup_names_learn(CgroupNames *names, uint64_t id, pid_t pid, pid_t tid);

/* A reference-counted string, borrowed; NULL if the id is unknown. */
char *cgroup_names_find(const CgroupNames *names, uint64_t id);
