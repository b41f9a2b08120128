/* What one piece of JavaScript's code or bytecode stands for: at each offset a function and a line,
 * and the functions that it was inlined into. It is made from the reader's answer
 * (lib/v8/v8_protocol.h), which may hold anything. */
#pragma once

#include "daemon/frames/unwind_state.h"
#include "lib/format/bytes.h"

#define NODE_OFFSET_UNKNOWN UINT32_MAX

/* A table of scripts by their ids. Of a script's text it has only where the lines start. */
GHashTable *node_scripts_new(void);
/* Returns how many bytes that took. It stops once they are more than `room`. */
size_t node_scripts_add(GHashTable *scripts, Cursor in, size_t room);

typedef struct NodePlaces NodePlaces;

/* NULL if they are malformed, or their script is not in the table. Adds their size to `*bytes`. */
NodePlaces *node_places_new(Cursor in, GHashTable *scripts, size_t *bytes);
void node_places_free(NodePlaces *places); /* takes NULL */

void node_places_add_frames(const NodePlaces *places, uint32_t at_offset, Unwind *unwind);
