/* The content of SECTION_FUNCTIONS in a block of stacks: the functions that the block's frames are
 * the first to use. Private to stack_tree.c. */
#pragma once

#include "lib/format/bytes.h"
#include "lib/format/function_table.h"

/* Writes `n` functions of the table, given by number. `n_before` were listed by earlier blocks of
 * the same tree. */
void stack_functions_encode(const FunctionTable *table, const uint32_t *numbers, uint32_t n,
                            uint32_t n_before, GString *out);

/* Adds the listed functions to the table, and appends their numbers there to `numbers`, an array of
 * uint32_t that lasts from block to block. False if they are malformed, or if the table comes to
 * take more than the reader may hold; only then is `error` set. */
bool stack_functions_decode(Cursor in, FunctionTable *table, GArray *numbers, uint64_t disk_bytes,
                            GError **error);
