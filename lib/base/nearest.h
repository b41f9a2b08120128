/* What someone who typed a name that does not exist may have meant. */
#pragma once

#include <glib.h>

/* How many bytes must be added, dropped, changed or swapped to turn one name into the other,
 * ignoring case. Only the first 64 bytes of each count. */
size_t name_distance(const char *typed, const char *name);

/* The few of `names` that are nearest, each once, and each after a line break and an indent. */
char *names_nearest(const char *typed, const GPtrArray *names);
