/* What a query of waits must know about each thread before it sums any: whether it ran in the
 * range, and for how long it was parked at a time. Private to lib/query. */
#pragma once

#include "lib/query/stages.h"

typedef struct WaitThreads WaitThreads;

/* Reads all the waits of the range once, whatever the selectors. */
WaitThreads *wait_threads_survey(const Query *query, GError **error);
void wait_threads_free(WaitThreads *threads);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WaitThreads, wait_threads_free)

/* Drops the idle threads' tasks from the selection, and counts those threads in the profile. */
void wait_threads_drop_idle(WaitThreads *threads, PartSelection *selection, Profile *profile);
/* Changes the group's counts into their variances; see WaitOptions. */
void wait_threads_turn_to_variance(const WaitThreads *threads, const Manifest *manifest,
                                   const CountGroup *group);
