/* Keeps one user from filling the process table. When its mappings, paths or threads near their
 * cap, the users who hold the most give some up, from their largest processes first.
 *
 * A process that gave up its mappings has overflowed. It is read from /proc again when it is
 * sampled and they fit. A dropped thread is added again when it is sampled. Users are looked up
 * only near a cap, so this costs nothing otherwise. */
#pragma once

#include "daemon/tracking/processes.h"

/* Ask before each change to the table. */
bool fair_share_is_due(const Processes *table);

/* Free first whatever else holds mappings, or processes give theirs up in its place. If it returns
 * true, pointers into the table are stale.
 */
bool fair_share_enforce(Processes *table);
