/* Reads V8's strings: flat, external, concatenated, sliced or forwarded, of one or two bytes for a
 * character. A young string may be moved at any moment. So a string is given by the place in an
 * object that points at it, and counts as read only if that still points at it afterwards. */
#pragma once

#include "lib/v8/v8_heap.h"

#define V8_TEXT_MAX_CHARACTERS 4096
#define V8_SOURCE_MAX_CHARACTERS (32 << 20)
#define V8_LINES_MAX (1 << 19)

bool v8_is_string(V8Heap *heap, uint64_t object);

/* As UTF-8, for g_free(); NULL if it cannot be read. A longer one than the cap is cut. */
char *v8_string_text(V8Heap *heap, uint64_t object, uint64_t offset);

/* Where each line but the first starts, as uint32_t. NULL if it cannot be read, or is over a cap.
 */
GArray *v8_string_line_starts(V8Heap *heap, uint64_t object, uint64_t offset);
