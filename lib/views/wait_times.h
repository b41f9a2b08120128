/* What views of waits add to their rows: the mean number of threads waiting, and the time that the
 * same threads spent running. */
#pragma once

#include "lib/query/query.h"

/* CPU time for each event that was counted; 0 if the event does not tell. `all_events` is whether
 * the selection left out no event. */
double cpu_ns_per_count(const Profile *profile, const Event *event, bool all_events);

/* How many threads waited on average, of those whose waits add up to `ns`. Only the time in which
 * waits were sampled counts: all of it, or with an origin of a profile by time, that of its step.
 * That needs Query.lists_slices. NAN if there was no such time. */
double waits_mean_threads(const Profile *profile, const Origin *origin, uint64_t ns);

/* Whether a row of waits with these keys stands for threads, which also have time on a CPU. */
bool waits_have_running_time(const Query *query);

typedef struct RunningTimes RunningTimes;

/* Reads the CPU samples of the slices that the profile has waits of. The profile gains a row for
 * whatever ran and never waited, which borrows from the result. NULL if no event tells CPU time. */
RunningTimes *running_times_new(const Query *query, Profile *profile);
void running_times_free(RunningTimes *times);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RunningTimes, running_times_free)

uint64_t running_times_of(const RunningTimes *times, const Row *row); /* in nanoseconds */
uint64_t running_times_total(const RunningTimes *times);

/* The waits of the query's threads that are no choice of theirs: for a CPU, the disk or a lock.
 * Rows are by the query's step of time if it has one, and otherwise there is one. NULL if there are
 * none, or they cannot be read. */
Profile *waits_query_blocked(const Query *query, uint64_t step_ns);

/* Sets the profile's `waits.length_ns` to the median, over the values of the key, of the length of
 * their waits. Time divided by that is as noisy as a count of independent samples. */
bool waits_measure_length(const Query *query, Key by, Profile *profile, GError **error);
