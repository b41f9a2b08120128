/* Puts a selection into the words that an archive records. Private to lib/query. */
#pragma once

#include "lib/query/selection.h"
#include "lib/store/archive.h"

/* Equal selections give equal texts, whatever the order of their patterns. They go in `strings`. */
ArchiveSelection selection_record(const Selection *selection, GStringChunk *strings);
/* The limits of both texts. */
const char *selection_join(const char *a, const char *b, GStringChunk *strings);
