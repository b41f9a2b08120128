/* The loops of an image, found from its machine code alone. A function is analysed, together with
 * its cold parts, when it is first asked about. */
#pragma once

#include "lib/query/loops.h"
#include "tools/analysis/code.h"

typedef struct LoopMap LoopMap;

/* Borrows both. Fails as instructions_have_flow() does. */
LoopMap *loop_map_new(const Code *code, ImageNames *names, GError **error);
/* As LoopFinder.find. */
const Loop *loop_map_find(LoopMap *map, uint64_t address);
void loop_map_free(LoopMap *map);

/* For Query.loops. */
extern const LoopFinder machine_code_loops;
