/* Copies a sealed or folded part to another time. Its counts and stacks are copied byte for byte,
 * and its tables are written anew. */
#pragma once

#include "lib/store/reader.h"

/* Sequence numbers move with the time, which is whole slices. With a `deployment` other than 0, the
 * cgroups under CONTAINERS get that number added to their names. */
bool copy_part(const Store *from, Part *part, int epochs_fd, int64_t later_ns, unsigned deployment,
               GError **error);
