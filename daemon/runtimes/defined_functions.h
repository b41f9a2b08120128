/* The functions that the walkers of interpreters have defined lately, by user and hash. See
 * lib/interpreters/walk_records.h.
 *
 * A process that forges a hash can spoil only the names of its own user. At the cap, the user who
 * holds the most gives up the functions that were defined longest ago. */
#pragma once

#include "daemon/slice/slice_function.h"
#include "lib/base/units.h"

#define DEFINED_FUNCTIONS_BYTES_MAX (16 * MIB)

typedef struct DefinedFunctions DefinedFunctions;

DefinedFunctions *defined_functions_new(size_t max_bytes);
void defined_functions_free(DefinedFunctions *functions);

/* Takes a walker's record, and ignores one that is unsound. */
void defined_functions_add(DefinedFunctions *functions, const void *record, size_t size,
                           uint64_t time_ns);

/* Returns the function, with no reference, and sets the line of that position. NULL if it is not
 * defined. */
SliceFunction *defined_functions_find(DefinedFunctions *functions, uint32_t user, uint64_t hash,
                                      uint32_t position, uint32_t *line);
size_t defined_functions_bytes(const DefinedFunctions *functions);
