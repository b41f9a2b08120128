/* Roughly what a question holds in memory, or will once it has its rows. It is held to the cap of
 * lib/base/read_memory.h, by the size of all the parts that it has read. Private to lib/query. */
#pragma once

#include "lib/query/stages.h"

/* All but the cells of the images' sums, which other threads may be adding to. */
uint64_t memory_use_besides_cells(const QueryRun *run);
/* `store` is the one being read, for the message. */
bool memory_use_check(const QueryRun *run, uint64_t besides_cells_bytes, const char *store,
                      GError **error);
