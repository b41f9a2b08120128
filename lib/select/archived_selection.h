/* Puts a selection into the words that an archive records. */
#pragma once

#include "lib/select/selection.h"
#include "lib/store/archive.h"

/* Stated as limits, so that a reader takes the same samples from a better source if it has one. */
#define LIMIT_NO_STACKS "--no-stacks"
#define LIMIT_DAMAGED "(the samples that were not damaged)"

/* Equal selections give equal texts, whatever the order of their patterns. They go in `strings`. */
ArchiveSelection selection_record(const Selection *selection, GStringChunk *strings);
/* The limits of both texts. */
const char *selection_join(const char *a, const char *b, GStringChunk *strings);
