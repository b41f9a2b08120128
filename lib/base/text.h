/* Names come from other people's programs and may hold any byte but NUL. They are stored as they
 * came, and pass through here on their way to any output. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Valid UTF-8 with no control character and nothing that XML 1.0 forbids. */
char *text_printable(const char *name);
/* The same for a message. A line break is kept only before an indented line, so that a name cannot
 * pose as a message. */
char *text_printable_message(const char *message);

/* For sorting arrays of strings: each argument points to a pointer to text. */
int text_compare_at(const void *a, const void *b);
/* Whether two arrays hold the same strings in the same order. */
bool text_lists_equal(const GPtrArray *a, const GPtrArray *b);
