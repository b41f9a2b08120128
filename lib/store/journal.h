/* Finds the records in a file of the journal, which its writer may be appending to. */
#pragma once

#include "lib/format/part.h"

/* Appends a Part for each whole record. An unfinished last record is passed over in silence, and
 * damage with a warning; the search goes on behind it. */
bool journal_scan(int fd, const char *path, GPtrArray *parts, GPtrArray *warnings, GError **error);
